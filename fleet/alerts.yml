# Example Prometheus rules for the metrics of `cutrace top --prometheus`. Raise the times if your
# job has longer pauses of its own, such as checkpoints.
groups:
  - name: cutrace
    rules:
      - alert: CudaCallHangs
        expr: cutrace_oldest_open_call_seconds > 300
        labels:
          severity: critical
        annotations:
          summary: Rank {{ $labels.rank }} of {{ $labels.run }} is stuck in a CUDA call
          description: It may be waiting for another rank. cutrace hang says which.

      # A rank that polls, or is stuck outside CUDA, has no open call.
      - alert: StepsStopped
        expr: >
          changes(cutrace_steps_total[10m]) == 0
          and cutrace_steps_total > 0 and cutrace_running_processes > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Rank {{ $labels.rank }} of {{ $labels.run }} runs, but finishes no steps

      # Every rank has the same step time. The straggler is the one that does not have to wait.
      - alert: Straggler
        expr: >
          quantile by (run) (0.5, rate(cutrace_gpu_exposed_communication_seconds_total[5m]))
          - on (run) group_right rate(cutrace_gpu_exposed_communication_seconds_total[5m]) > 0.1
          and on (run, rank) rate(cutrace_steps_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The other ranks of {{ $labels.run }} wait for rank {{ $labels.rank }}
