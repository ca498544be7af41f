# Prometheus rules. Every replica reports the whole installation's figures, so
# they are combined with max and not with sum.
groups:
  - name: usher
    rules:
      - alert: UsherDown
        expr: absent(up{job="usher"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No replica of Usher answers. Environments keep running, but nothing is accepted or repaired.

      - alert: UsherServerAway
        expr: max by (server) (usher_server_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No replica can reach {{ $labels.server }}. Run usher doctor."

      - alert: UsherRedisFilling
        expr: max(usher_redis_memory_used_bytes) / (max(usher_redis_memory_limit_bytes) > 0) >= 0.8
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Redis is nearly out of memory, and will then refuse new requests. Raise maxmemory, or lower keep_ended.

      - alert: UsherListNotMoving
        expr: |
          max by (template) (usher_queue_depth) > 0
          unless max by (template) (increase(usher_transitions_total{state="starting"}[30m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Requests for {{ $labels.template }} wait and none starts. usher queue gives the reason."

      - alert: UsherStartsFailing
        expr: |
          max by (template) (increase(usher_transitions_total{state="failed"}[15m]))
          / (max by (template) (increase(usher_transitions_total{state="starting"}[15m])) > 4) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "More than a quarter of the requests for {{ $labels.template }} fail."

      - alert: UsherTearDownStuck
        expr: |
          max(usher_requests{state="stopping"}) > 0
          unless max(increase(usher_transitions_total{state=~"released|completed|failed|waiting"}[15m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Requests are stopping and none ends. Their reason says what they wait for.

      - alert: UsherShortOfRoom
        expr: max by (node_pool) (usher_waiting_memory_mb) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Requests have waited for room in node pool {{ $labels.node_pool }} for half an hour. Add nodes, or see why the autoscaler does not."

      - alert: UsherPreemptingOften
        expr: |
          max(increase(usher_preemptions_total[1h]))
          / (sum(max by (template) (increase(usher_transitions_total{state="starting"}[1h]))) > 20) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: More than half of the requests that start are preempted. Guarantees or priorities may not fit how the cluster is used.

      - alert: UsherStoreFailing
        expr: max(usher_store_failing_seconds) > 60
        labels: { severity: warning }
        annotations:
          summary: Logs and files are not being kept. usher doctor says why.
