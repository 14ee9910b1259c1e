-- Kernels that take longer than in the run before. To compare two runs among many, add
-- WHERE run IN ('old', 'new') to starts.
WITH starts AS (
    SELECT run, min(start_ns) AS start_ns FROM processes GROUP BY run
), pairs AS (
    SELECT lag(run) OVER (ORDER BY start_ns, run) AS old_run, run AS new_run FROM starts
), timed AS (
    SELECT run, name, count(duration_ns) AS launches, avg(duration_ns) AS mean_ns,
        min(source) AS source
    FROM kernels
    GROUP BY run, name
)
SELECT old_run, new_run, later.name,
    round(earlier.mean_ns / 1e3, 3) AS old_us, round(later.mean_ns / 1e3, 3) AS new_us,
    round(later.launches * (later.mean_ns - earlier.mean_ns) / 1e6, 3) AS lost_ms, later.source
FROM pairs
JOIN timed AS earlier ON earlier.run = old_run
JOIN timed AS later ON later.run = new_run AND later.name = earlier.name
WHERE later.mean_ns > 1.05 * earlier.mean_ns
ORDER BY lost_ms DESC, new_run, later.name;
