"""usage: spark_queries.py VIEWS FLEET QUERY...   Prints each query's rows, as one JSON list."""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

views, fleet, *queries = sys.argv[1:]
spark = (
    SparkSession.builder.master("local[2]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.sql.shuffle.partitions", "2")
    .config("spark.sql.files.openCostInBytes", "1")
    .config("spark.sql.sources.parallelPartitionDiscovery.threshold", "100000")
    .getOrCreate()
)
spark.sql(f"SET fleet={fleet}")
for statement in Path(views).read_text().split(";")[:-1]:
    spark.sql(statement)
print(json.dumps([[row.asDict() for row in spark.sql(query).collect()] for query in queries]))
