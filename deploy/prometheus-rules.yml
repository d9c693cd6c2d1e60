# Example alerts on the metrics of `mcpops watch`, scraped under the job `mcpops`. See docs/reference/incidents.md.
groups:
  - name: mcpops
    rules:
      - alert: McpopsWatchDown
        expr: up{job="mcpops"} == 0 or mcpops_feed_age_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "mcpops watch on {{ $labels.instance }} is down or stuck. Guards hold, but pages do not escalate."
      - alert: McpopsIncidentUnacknowledged
        expr: mcpops_incidents_unacknowledged{severity="critical"} > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A critical incident on {{ $labels.instance }} has waited 10 minutes. Run mcpops incidents."
      - alert: McpopsFastBurn
        expr: sum(rate(mcpops_cost_dollars_total[10m])) * 3600 > 20
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Agents spend {{ $value | humanize }} dollars an hour."
      - alert: McpopsServerErrors
        expr: >-
          sum by (server) (rate(mcpops_server_errors_total[10m]))
          / sum by (server) (rate(mcpops_server_calls_total[10m])) > 0.25
          and sum by (server) (increase(mcpops_server_calls_total[10m])) > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the calls to {{ $labels.server }} fail."
      - alert: McpopsCeilingUnenforced
        expr: mcpops_ceilings_unenforced > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A session on {{ $labels.instance }} has a cost ceiling and no source of cost. Run mcpops doctor."
      - alert: McpopsRecordsDropped
        expr: increase(mcpops_dropped_records_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot record all traffic, so its figures are too low. Check its disk."
      - alert: McpopsJobOverdue
        expr: mcpops_job_overdue == 1
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.name }} on {{ $labels.instance }} has not succeeded in time. Run mcpops jobs."
      - alert: McpopsJobsFail
        expr: increase(mcpops_job_runs_total{outcome="failed"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A run failed on {{ $labels.instance }}. Run mcpops jobs."
      - alert: McpopsBudgetSpent
        expr: mcpops_budget_accounts{state="spent"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Budget {{ $labels.budget }} is spent on {{ $labels.instance }}. Run mcpops budgets."
      - alert: McpopsLongSilence
        expr: mcpops_silences > 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "Pages on {{ $labels.instance }} have been silenced for a day. Run mcpops silence --list."
      - alert: McpopsTracesFailing
        expr: mcpops_traces_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot export its traces. The log of mcpops watch says why."
      - alert: McpopsOutOfFleet
        expr: mcpops_fleet_current == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The fleet neither sees nor reaches {{ $labels.instance }}. The log of mcpops watch says why."
