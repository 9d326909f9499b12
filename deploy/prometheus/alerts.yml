# Each alert has a runbook entry in docs/alerts.md, and a test in tests/deploy/alerts.yml.
groups:
  - name: streamproc
    interval: 30s
    rules:
      # Is it right?

      # What the app aims at: balanced accuracy under --balance, and otherwise accuracy.
      - record: app_predictor:streamproc_score:ratio
        expr: |
          (
            avg by (app, predictor) (
              sum by (app, predictor, class) (streamproc_class_correct_predictions{window="recent"})
              / (sum by (app, predictor, class) (streamproc_class_labels{window="recent"}) > 0)
            )
            and on (app) streamproc_balancing == 1
          )
          or
          sum by (app, predictor) (streamproc_correct_predictions{window="recent"})
          / sum by (app, predictor) (streamproc_scored_predictions{window="recent"})

      - alert: StreamprocBelowBaseline
        expr: |
          max by (app) (app_predictor:streamproc_score:ratio{predictor=~"baseline:.*"})
          - on (app) app_predictor:streamproc_score:ratio{predictor="published"} > 0.02
          and on (app)
          sum by (app) (streamproc_scored_predictions{predictor="published", window="all"}) >= 2000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} is {{ $value | humanizePercentage }} behind a baseline."
          runbook: docs/alerts.md#streamprocbelowbaseline

      - alert: StreamprocLabelDelayNearZero
        expr: max by (app) (streamproc_label_delay_near_zero) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} gets its labels at once, which flatters its accuracy."
          runbook: docs/alerts.md#streamproclabeldelaynearzero

      # Is it keeping up?

      - alert: StreamprocLagGrowing
        expr: |
          sum by (app) (streamproc_consumer_lag_records)
          > sum by (app) (streamproc_consumer_lag_records offset 5m)
          and max by (app) (streamproc_backlog_age_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} is {{ $value | humanize }} records behind, and losing ground."
          runbook: docs/alerts.md#streamproclaggrowing

      - alert: StreamprocStalled
        expr: |
          max by (app) (
            streamproc_backlog_age_seconds > 60
            and on (app, shard) changes(shard:streamproc_processed_offsets:total[2m]) == 0
          )
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.app }} has a shard that stands still with events to predict."
          runbook: docs/alerts.md#streamprocstalled

      - record: shard:streamproc_input_offsets:total
        expr: max by (app, shard) (streamproc_input_offsets_total)

      - record: shard:streamproc_processed_offsets:total
        expr: |
          max by (app, shard) (
            streamproc_input_offsets_total
            - ignoring (input) streamproc_consumer_lag_records{input="features"}
          )

      # The busy time that the events which came would have taken, with each shard 70% busy.
      - record: app:streamproc_shards_needed:count
        expr: |
          ceil(
            sum by (app) (
              sum by (app, shard) (rate(streamproc_busy_seconds_total[10m]))
              * delta(shard:streamproc_input_offsets:total[10m])
              / (delta(shard:streamproc_processed_offsets:total[10m]) > 0)
            ) / 0.7
          )

      - alert: StreamprocTooFewShards
        expr: |
          app:streamproc_shards_needed:count
          > on (app) count by (app) (last_over_time(shard:streamproc_input_offsets:total[10m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} needs {{ $value }} shards, each with a worker, for its traffic."
          runbook: docs/alerts.md#streamproctoofewshards

      - alert: StreamprocShardHalted
        expr: sum by (app) (streamproc_shards{status="halted"}) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.app }} has halted {{ $value }} of its shards."
          runbook: docs/alerts.md#streamprocshardhalted

      - alert: StreamprocDown
        expr: |
          max by (app) (last_over_time(streamproc_ready[1h]))
          unless on (app) streamproc_ready == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.app }} has no worker that is ready."
          runbook: docs/alerts.md#streamprocdown

      # A worker that keeps retrying can look ready for a moment between its tries.
      - alert: StreamprocWorkerUnready
        expr: |
          count by (app) (avg_over_time(streamproc_ready[2m]) < 0.5 and streamproc_ready)
          and on (app) streamproc_ready == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} of {{ $labels.app }}'s workers cannot work."
          runbook: docs/alerts.md#streamprocworkerunready

      # Is the join healthy?

      - alert: StreamprocLabelsStopped
        expr: |
          sum by (app) (increase(streamproc_labels_read_total[1h])) == 0
          and sum by (app) (streamproc_labels_read_total) > 0
          and sum by (app) (increase(streamproc_events_read_total[1h])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} has had events, but no label for an hour."
          runbook: docs/alerts.md#streamproclabelsstopped

      # One shard reads a label and another may join it, so each is followed from worker to worker.
      - record: shard:streamproc_labels_found:total
        expr: |
          max by (app, shard) (
            sum without (outcome) (streamproc_labels_total{outcome=~"joined|duplicate|corrected"})
          )

      - record: shard:streamproc_labels_read:total
        expr: max by (app, shard) (streamproc_labels_read_total)

      - record: app:streamproc_join_rate:ratio15m
        expr: |
          sum by (app) (increase(shard:streamproc_labels_found:total[15m]))
          / (sum by (app) (increase(shard:streamproc_labels_read:total[15m])) >= 100)

      - alert: StreamprocJoinRateFell
        expr: |
          app:streamproc_join_rate:ratio15m < 0.5
          or app:streamproc_join_rate:ratio15m
          < 0.9 * quantile_over_time(0.5, app:streamproc_join_rate:ratio15m[1d])
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            Only {{ $value | humanizePercentage }} of {{ $labels.app }}'s labels find their event.
          runbook: docs/alerts.md#streamprocjoinratefell

      # Rare things are counted by shard, whichever worker has it. increase() would miss those that
      # come before a shard's first scrape on a worker, as in a backlog.
      - record: shard_kind:streamproc_mishaps:total
        expr: |
          max by (app, shard) (streamproc_events_total{outcome="dead_letter"})
          + max by (app, shard) (streamproc_labels_total{outcome="dead_letter"})
        labels: { kind: dead_letter }
      - record: shard_kind:streamproc_mishaps:total
        expr: max by (app, shard) (streamproc_labels_total{outcome="ambiguous"})
        labels: { kind: ambiguous }
      - record: shard_kind:streamproc_mishaps:total
        expr: max by (app, shard) (streamproc_waits_ended_total{outcome="dropped"})
        labels: { kind: dropped }
      - record: shard_kind:streamproc_mishaps:total
        expr: sum by (app, shard) (max by (app, shard, input) (streamproc_records_lost_total))
        labels: { kind: lost }
      - record: shard_kind:streamproc_mishaps:total
        expr: max by (app, shard) (streamproc_incidents_total)
        labels: { kind: incident }
      - record: app_kind:streamproc_mishaps:increase15m
        expr: |
          sum by (app, kind) (
            shard_kind:streamproc_mishaps:total - (
              last_over_time(shard_kind:streamproc_mishaps:total[1d] offset 15m)
              or 0 * shard_kind:streamproc_mishaps:total
            ) > 0
          )

      - alert: StreamprocDeadLetters
        expr: sum by (app) (app_kind:streamproc_mishaps:increase15m{kind="dead_letter"})
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} could not read {{ $value }} records in 15 minutes."
          runbook: docs/alerts.md#streamprocdeadletters

      - alert: StreamprocAmbiguousLabels
        expr: sum by (app) (app_kind:streamproc_mishaps:increase15m{kind="ambiguous"})
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} had {{ $value }} labels for IDs that several events share."
          runbook: docs/alerts.md#streamprocambiguouslabels

      - alert: StreamprocWaitingOverflow
        expr: sum by (app) (app_kind:streamproc_mishaps:increase15m{kind="dropped"})
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} had no room for {{ $value }} events to wait for a label."
          runbook: docs/alerts.md#streamprocwaitingoverflow

      - alert: StreamprocRecordsLost
        expr: sum by (app) (app_kind:streamproc_mishaps:increase15m{kind="lost"})
        labels: { severity: critical }
        annotations:
          summary: "Kafka deleted {{ $value }} records before {{ $labels.app }} read them."
          runbook: docs/alerts.md#streamprocrecordslost

      # Is it drifting?

      # On a fast stream, an incident can open and close between two scrapes.
      - alert: StreamprocIncidentOpen
        expr: |
          sum by (app) (streamproc_open_incidents) > 0
          or sum by (app) (app_kind:streamproc_mishaps:increase15m{kind="incident"})
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.app }} has a drift incident.
            {{- range printf "topk(3, streamproc_incident_cause_info{app=%q})" $labels.app | query }}
            [{{ .Labels.condition }}
            {{- with .Labels.stream }}, stream {{ . }}{{ end }}
            {{- with .Labels.feature }}, feature {{ . }}{{ end }}
            {{- with .Labels.class }}, class {{ . }}{{ end }}]
            {{- end }}
          runbook: docs/alerts.md#streamprocincidentopen
