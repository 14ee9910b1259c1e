-- Makes a view of each table of the export at the variable fleet, for Spark.
CREATE OR REPLACE TEMP VIEW kernels USING parquet OPTIONS (path '${fleet}/kernels');
CREATE OR REPLACE TEMP VIEW copies USING parquet OPTIONS (path '${fleet}/copies');
CREATE OR REPLACE TEMP VIEW calls USING parquet OPTIONS (path '${fleet}/calls');
CREATE OR REPLACE TEMP VIEW ranges USING parquet OPTIONS (path '${fleet}/ranges');
CREATE OR REPLACE TEMP VIEW collectives USING parquet OPTIONS (path '${fleet}/collectives');
CREATE OR REPLACE TEMP VIEW stacks USING parquet OPTIONS (path '${fleet}/stacks');
CREATE OR REPLACE TEMP VIEW steps USING parquet OPTIONS (path '${fleet}/steps');
CREATE OR REPLACE TEMP VIEW findings USING parquet OPTIONS (path '${fleet}/findings');
CREATE OR REPLACE TEMP VIEW gpus USING parquet OPTIONS (path '${fleet}/gpus');
CREATE OR REPLACE TEMP VIEW processes USING parquet OPTIONS (path '${fleet}/processes');
