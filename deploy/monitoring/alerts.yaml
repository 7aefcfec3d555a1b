# Prometheus rules for fleetstep. Every hub reports the same figures, so they take max(), never sum().
groups:
  - name: fleetstep
    rules:
      - alert: FleetstepHubDown
        expr: absent(fleetstep_registered_clusters)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No fleetstep hub gives metrics.
          description: Check the hub, its Redis, and that the token of the scrape has not expired.

      - alert: FleetstepRollbackFailed
        expr: max by (product) (increase(fleetstep_failures_total{cause="rollback"}[30m])) > 0
        labels: { severity: critical }
        annotations:
          summary: A hop of {{ $labels.product }} could not be rolled back.
          description: A cluster may be left broken. "fleetstep rollout report NAME" names it.

      - alert: FleetstepHopFailed
        expr: max by (product) (increase(fleetstep_failures_total{cause=~"hop|soak"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A hop of {{ $labels.product }} failed.
          description: '"fleetstep rollout report NAME" gives the cluster and the cause.'

      - alert: FleetstepRolloutFailed
        expr: max by (product, phase) (increase(fleetstep_rollouts_ended_total{phase=~"Failed|Refused"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A rollout of {{ $labels.product }} ended as {{ $labels.phase }}.
          description: '"fleetstep get rollouts" says which, and why.'

      - alert: FleetstepRolloutStalled
        expr: max by (product) (fleetstep_rollouts_stalled) > 0
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: A rollout of {{ $labels.product }} waits for deferred or unverified clusters.
          description: Bring them back and run "fleetstep rollout retry NAME", or abort the rollout.

      - alert: FleetstepApprovalWaiting
        expr: max by (product) (fleetstep_rollouts_awaiting_approval) > 0
        for: 1d
        labels: { severity: info }
        annotations:
          summary: A rollout of {{ $labels.product }} has waited a day for approval.
          description: Approve it in the dashboard, or abort it.

      - alert: FleetstepQueueDelayed
        expr: max by (queue) (fleetstep_queue_delay_seconds) > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Jobs have waited {{ $value | humanizeDuration }} for a worker.
          description: No worker is running, or all are busy. Start one with "fleetstep worker".

      - alert: FleetstepClustersUnreachable
        expr: max by (product) (fleetstep_clusters_by_health{health="unreachable"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.product }} cannot be read on {{ $value }} clusters.'
          description: The dashboard lists them first, each with the cause.

      - alert: FleetstepCredentialsExpiring
        expr: max(fleetstep_credentials_expiring{within_days="7"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The credentials of {{ $value }} clusters expire within a week, or have expired.
          description: Register each again with a current kubeconfig. The dashboard lists them.

      - alert: FleetstepClustersFarBehind
        expr: sum by (product) (max by (product, minors) (fleetstep_clusters_by_minors_behind{minors!~"[012]"})) > 0
        for: 1d
        labels: { severity: info }
        annotations:
          summary: '{{ $value }} clusters are three or more minors behind on {{ $labels.product }}.'
          description: '"fleetstep plan {{ $labels.product }} --to latest" shows their paths.'
