# Example rules for rankflame's metrics. List this file under rule_files in prometheus.yml.
groups:
  - name: rankflame-daemon
    rules:
      - alert: RankflameNotRecording
        expr: rankflame_recording == 0 or rankflame_writing == 0
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} keeps no history: see journalctl -u rankflame."
      - alert: RankflameLosesSamples
        expr: rate(rankflame_lost_samples_total[15m]) > 0.01 * rate(rankflame_samples_total[15m])
        for: 15m
        annotations:
          summary: "{{ $labels.instance }} loses over 1% of its samples."
      - alert: RankflameCostsTooMuch
        expr: rate(rankflame_own_cpu_seconds_total[1h]) > 0.1
        for: 1h
        annotations:
          summary: "rankflame takes over a tenth of a core on {{ $labels.instance }}."
      - alert: RankflameCannotDeliver
        expr: increase(rankflame_spool_failures_total[30m]) > 2 or increase(rankflame_dropped_windows_total[30m]) > 2
        annotations:
          summary: "{{ $labels.instance }} cannot write to the spool, or push to Pyroscope."

  - name: rankflame-jobs
    rules:
      - alert: JobWaitsInMpi
        expr: >
          sum by (jobid, user) (rate(rankflame_mpi_seconds_total{jobid!=""}[15m]))
          > 0.6 * sum by (jobid, user) (rate(rankflame_cpu_seconds_total{jobid!=""}[15m]))
        for: 30m
        annotations:
          summary: "Job {{ $labels.jobid }} of {{ $labels.user }} spends over 60% of its CPU time in MPI."
      - alert: JobIsIdle
        expr: >
          avg by (jobid, user) (rate(rankflame_cpu_seconds_total{jobid!="", rank!=""}[15m])) < 0.05
          unless sum by (jobid, user) (rate(rankflame_gpu_seconds_total[15m])) > 0.05
        for: 30m
        annotations:
          summary: "The ranks of job {{ $labels.jobid }} of {{ $labels.user }} use under 5% of a core each."
