-- GPUs that take longer than the median GPU of their run and model, over kernels of the same name
-- and number of blocks. Collectives are left out, since their time is mostly waiting.
WITH timed AS (
    SELECT run, rank, pid, gpu, name, coalesce(blocks, 0) AS blocks, count(*) AS launches,
        avg(duration_ns) AS mean_ns
    FROM kernels
    WHERE duration_ns > 0 AND name NOT IN (SELECT DISTINCT name FROM collectives)
    GROUP BY run, rank, pid, gpu, name, coalesce(blocks, 0)
), placed AS (
    SELECT run, rank, gpu, host, uuid, coalesce(gpus.name, '') AS model, timed.name AS kernel,
        blocks, launches, mean_ns
    FROM timed JOIN gpus USING (run, rank, pid, gpu)
), usual AS (
    SELECT run, model, kernel, blocks, median(mean_ns) AS usual_ns
    FROM placed
    GROUP BY run, model, kernel, blocks
    HAVING count(*) > 1
)
SELECT run, rank, host, gpu, uuid,
    round(100 * (sum(launches * mean_ns) / sum(launches * usual_ns) - 1), 1) AS slower_percent
FROM placed JOIN usual USING (run, model, kernel, blocks)
GROUP BY run, rank, host, gpu, uuid
HAVING sum(launches * mean_ns) > 1.05 * sum(launches * usual_ns)
ORDER BY slower_percent DESC, run, rank;
