-- Ranks that the others wait for. All ranks take equally long over a step, but a straggler spends
-- less of it in collectives. So compare the rest of the step with that of the run's median rank.
WITH communication AS (
    SELECT run, rank, pid, step, sum(duration_ns) AS collective_ns
    FROM collectives
    GROUP BY run, rank, pid, step
), by_rank AS (
    SELECT run, rank, count(*) AS step_count, median(duration_ns) AS step_ns,
        median(duration_ns - coalesce(collective_ns, 0)) AS own_ns
    FROM steps LEFT JOIN communication USING (run, rank, pid, step)
    WHERE kind NOT IN ('warm-up', 'partial')
    GROUP BY run, rank
), by_run AS (
    SELECT run, median(own_ns) AS usual_ns FROM by_rank GROUP BY run
)
SELECT run, rank, step_count, round(step_ns / 1e6, 3) AS step_ms,
    round((own_ns - usual_ns) / 1e6, 3) AS late_ms,
    round(100 * (own_ns - usual_ns) / step_ns, 1) AS late_percent
FROM by_rank JOIN by_run USING (run)
WHERE step_ns > 0 AND own_ns - usual_ns > 0.05 * step_ns
ORDER BY late_percent DESC, run, rank;
