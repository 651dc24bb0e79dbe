# A Prometheus rule file. docs/runbook.md has a section for each alert.
groups:
  - name: slotkeeper
    rules:
      - alert: SlotkeeperDown
        expr: absent(slotkeeper_lease_holder)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No replica of slotkeeper is being scraped."
      - alert: SlotkeeperUnreachable
        expr: sum by (name) (rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]slotkeeper[.]io"}[5m])) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "The API server's calls to {{ $labels.name }} fail, so writes pass unjudged."
      - alert: SlotkeeperReachCheckFailing
        expr: max by (cause) (slotkeeper_unreached_webhooks) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The API server does not reach slotkeeper, so writes pass unjudged. Cause: {{ $labels.cause }}."
      - alert: SlotkeeperNoSingleHolder
        expr: sum(slotkeeper_lease_holder) != 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} replicas hold the Lease, where one should."
      - alert: SlotkeeperOneReplica
        expr: count(slotkeeper_lease_holder) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "slotkeeper has no standby replica."
      - alert: SlotkeeperCacheStale
        expr: slotkeeper_cache_stale == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not trust its cache, and allows everything."
      - alert: SlotkeeperFailingOpen
        expr: sum by (cause) (rate(slotkeeper_fail_opens_total{cause!="limit"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Writes are allowed unchecked. Cause: {{ $labels.cause }}."
      - alert: SlotkeeperHolderUnreachable
        expr: sum(rate(slotkeeper_relayed_bindings_total{outcome="alone"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A replica cannot forward bindings to the holder of the Lease."
      - alert: SlotkeeperSlowReviews
        expr: histogram_quantile(0.99, sum by (le) (rate(slotkeeper_review_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The 99th percentile of reviews is {{ $value | humanizeDuration }}. The API server waits 2 s."
      - alert: SlotkeeperStrandedPods
        expr: max by (cause) (slotkeeper_stranded_pods) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} pods cannot start. Cause: {{ $labels.cause }}."
      - alert: SlotkeeperPodsKeptOff
        expr: max by (kind) (slotkeeper_pods_kept_off) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A {{ $labels.kind }} keeps {{ $value }} pods Unschedulable, and no node has come for them."
      - alert: SlotkeeperWritesFailing
        expr: sum by (kind) (rate(slotkeeper_failed_writes_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Writes of a {{ $labels.kind }} keep failing."
      - alert: SlotkeeperWritesForbidden
        expr: max by (kind) (slotkeeper_writes_forbidden) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The leader may not set or remove a {{ $labels.kind }}."
      - alert: SlotkeeperCertificateExpiring
        expr: min(slotkeeper_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "slotkeeper's certificate expires in {{ $value | humanizeDuration }}."
