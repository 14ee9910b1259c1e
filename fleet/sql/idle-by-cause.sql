-- Each run's idle GPU time, and each cause as a percentage of its GPUs' time.
SELECT run, count(*) AS gpu_count, round(sum(span_ns - busy_ns) / 1e9, 3) AS idle_seconds,
    round(100 * sum(starved_ns / 1e9) / sum(span_ns / 1e9), 1) AS starved_percent,
    round(100 * sum(launching_ns / 1e9) / sum(span_ns / 1e9), 1) AS launching_percent,
    round(100 * sum(queued_ns / 1e9) / sum(span_ns / 1e9), 1) AS queued_percent,
    round(100 * sum(in_graph_ns / 1e9) / sum(span_ns / 1e9), 1) AS in_graph_percent,
    round(100 * sum(unknown_ns / 1e9) / sum(span_ns / 1e9), 1) AS unknown_percent
FROM gpus
WHERE span_ns > 0
GROUP BY run
ORDER BY idle_seconds DESC, run;
