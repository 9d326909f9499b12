# For `promtool test rules`. In each test the app "bad" must fire, and the others must not.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: below baseline, by counts summed over shards, and by balanced accuracy under --balance
    interval: 1m
    input_series:
      - { series: 'streamproc_scored_predictions{app="bad", predictor="published", window="all"}', values: 5000x20 }
      - { series: 'streamproc_scored_predictions{app="bad", shard="0", predictor="published", window="recent"}', values: 900x20 }
      - { series: 'streamproc_correct_predictions{app="bad", shard="0", predictor="published", window="recent"}', values: 600x20 }
      - { series: 'streamproc_scored_predictions{app="bad", shard="1", predictor="published", window="recent"}', values: 100x20 }
      - { series: 'streamproc_correct_predictions{app="bad", shard="1", predictor="published", window="recent"}', values: 100x20 }
      - { series: 'streamproc_scored_predictions{app="bad", predictor="baseline:last-label", window="recent"}', values: 1000x20 }
      - { series: 'streamproc_correct_predictions{app="bad", predictor="baseline:last-label", window="recent"}', values: 800x20 }
      - { series: 'streamproc_scored_predictions{app="new", predictor="published", window="all"}', values: 100x20 }
      - { series: 'streamproc_scored_predictions{app="new", predictor="published", window="recent"}', values: 100x20 }
      - { series: 'streamproc_correct_predictions{app="new", predictor="published", window="recent"}', values: 10x20 }
      - { series: 'streamproc_scored_predictions{app="new", predictor="baseline:majority", window="recent"}', values: 100x20 }
      - { series: 'streamproc_correct_predictions{app="new", predictor="baseline:majority", window="recent"}', values: 50x20 }
      - { series: 'streamproc_balancing{app="rare"}', values: 1x20 }
      - { series: 'streamproc_scored_predictions{app="rare", predictor="published", window="all"}', values: 5000x20 }
      - { series: 'streamproc_scored_predictions{app="rare", predictor="published", window="recent"}', values: 1000x20 }
      - { series: 'streamproc_correct_predictions{app="rare", predictor="published", window="recent"}', values: 800x20 }
      - { series: 'streamproc_scored_predictions{app="rare", predictor="baseline:majority", window="recent"}', values: 1000x20 }
      - { series: 'streamproc_correct_predictions{app="rare", predictor="baseline:majority", window="recent"}', values: 950x20 }
      - { series: 'streamproc_class_labels{app="rare", predictor="published", window="recent", class="ok"}', values: 950x20 }
      - { series: 'streamproc_class_labels{app="rare", predictor="published", window="recent", class="worn"}', values: 50x20 }
      - { series: 'streamproc_class_correct_predictions{app="rare", predictor="published", window="recent", class="ok"}', values: 760x20 }
      - { series: 'streamproc_class_correct_predictions{app="rare", predictor="published", window="recent", class="worn"}', values: 40x20 }
      - { series: 'streamproc_class_labels{app="rare", predictor="baseline:majority", window="recent", class="ok"}', values: 950x20 }
      - { series: 'streamproc_class_labels{app="rare", predictor="baseline:majority", window="recent", class="worn"}', values: 50x20 }
      - { series: 'streamproc_class_correct_predictions{app="rare", predictor="baseline:majority", window="recent", class="ok"}', values: 950x20 }
      - { series: 'streamproc_class_correct_predictions{app="rare", predictor="baseline:majority", window="recent", class="worn"}', values: 0x20 }
    alert_rule_test:
      - { alertname: StreamprocBelowBaseline, eval_time: 10m }
      - alertname: StreamprocBelowBaseline
        eval_time: 20m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: bad is 10% behind a baseline.
              runbook: docs/alerts.md#streamprocbelowbaseline

  - name: label delay near zero
    interval: 1m
    input_series:
      - { series: 'streamproc_label_delay_near_zero{app="bad"}', values: 1x10 }
      - { series: 'streamproc_label_delay_near_zero{app="warmed-up"}', values: 1 1 0x8 }
    alert_rule_test:
      - alertname: StreamprocLabelDelayNearZero
        eval_time: 6m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: bad gets its labels at once, which flatters its accuracy.
              runbook: docs/alerts.md#streamproclabeldelaynearzero

  - name: lag that grows, but not one that is being worked off or is only moments old
    interval: 1m
    input_series:
      - { series: 'streamproc_consumer_lag_records{app="bad"}', values: 0+1000x15 }
      - { series: 'streamproc_backlog_age_seconds{app="bad"}', values: 0+30x15 }
      - { series: 'streamproc_consumer_lag_records{app="catching-up"}', values: 90000-1000x15 }
      - { series: 'streamproc_backlog_age_seconds{app="catching-up"}', values: 9000x15 }
      - { series: 'streamproc_consumer_lag_records{app="busy"}', values: 0+10x15 }
      - { series: 'streamproc_backlog_age_seconds{app="busy"}', values: 1x15 }
    alert_rule_test:
      - alertname: StreamprocLagGrowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: bad is 15k records behind, and losing ground.
              runbook: docs/alerts.md#streamproclaggrowing

  - name: a shard that stands still, but not one that works off an old backlog or has no events
    interval: 1m
    input_series:
      - { series: 'streamproc_input_offsets_total{app="bad", shard="0"}', values: 9000+100x8 }
      - { series: 'streamproc_consumer_lag_records{app="bad", shard="0", input="features"}', values: 5000+100x8 }
      - { series: 'streamproc_backlog_age_seconds{app="bad", shard="0"}', values: 0+60x8 }
      - { series: 'streamproc_input_offsets_total{app="catching-up", shard="0"}', values: 9000x8 }
      - { series: 'streamproc_consumer_lag_records{app="catching-up", shard="0", input="features"}', values: 9000-100x8 }
      - { series: 'streamproc_backlog_age_seconds{app="catching-up", shard="0"}', values: 9000x8 }
      - { series: 'streamproc_input_offsets_total{app="idle", shard="0"}', values: 9000x8 }
      - { series: 'streamproc_consumer_lag_records{app="idle", shard="0", input="features"}', values: 0x8 }
      - { series: 'streamproc_backlog_age_seconds{app="idle", shard="0"}', values: 0x8 }
    alert_rule_test:
      - alertname: StreamprocStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: { app: bad, severity: critical }
            exp_annotations:
              summary: bad has a shard that stands still with events to predict.
              runbook: docs/alerts.md#streamprocstalled

  - name: twice the events that one shard takes, but not an old backlog, or shards that share a worker
    interval: 1m
    input_series:
      - { series: 'streamproc_busy_seconds_total{app="bad", shard="0"}', values: 0+60x30 }
      - { series: 'streamproc_input_offsets_total{app="bad", shard="0"}', values: 0+2000x30 }
      - { series: 'streamproc_consumer_lag_records{app="bad", shard="0", input="features"}', values: 0+1000x30 }
      - { series: 'streamproc_consumer_lag_records{app="bad", shard="0", input="labels"}', values: 0x30 }
      - { series: 'streamproc_busy_seconds_total{app="catching-up", shard="0"}', values: 0+60x30 }
      - { series: 'streamproc_input_offsets_total{app="catching-up", shard="0"}', values: 90000+100x30 }
      - { series: 'streamproc_consumer_lag_records{app="catching-up", shard="0", input="features"}', values: 90000-900x30 }
      - { series: 'streamproc_busy_seconds_total{app="one-worker", shard="0"}', values: 0+30x30 }
      - { series: 'streamproc_input_offsets_total{app="one-worker", shard="0"}', values: 0+1200x30 }
      - { series: 'streamproc_consumer_lag_records{app="one-worker", shard="0", input="features"}', values: 0+200x30 }
      - { series: 'streamproc_busy_seconds_total{app="one-worker", shard="1"}', values: 0+30x30 }
      - { series: 'streamproc_input_offsets_total{app="one-worker", shard="1"}', values: 0+1200x30 }
      - { series: 'streamproc_consumer_lag_records{app="one-worker", shard="1", input="features"}', values: 0+200x30 }
    alert_rule_test:
      - alertname: StreamprocTooFewShards
        eval_time: 30m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: bad needs 3 shards, each with a worker, for its traffic.
              runbook: docs/alerts.md#streamproctoofewshards

  - name: one of two workers stays unready, but not one that starts, or an app that is down
    interval: 30s
    input_series:
      - { series: 'streamproc_ready{app="bad", instance="a"}', values: 1x16 }
      - { series: 'streamproc_ready{app="bad", instance="b"}', values: 0x7 1 0x7 }
      - { series: 'streamproc_ready{app="fine", instance="a"}', values: 1x16 }
      - { series: 'streamproc_ready{app="fine", instance="b"}', values: 0x5 1x10 }
      - { series: 'streamproc_ready{app="down", instance="a"}', values: 0x16 }
    alert_rule_test:
      - alertname: StreamprocWorkerUnready
        eval_time: 8m
        exp_alerts:
          - exp_labels: { app: bad, severity: critical }
            exp_annotations:
              summary: 1 of bad's workers cannot work.
              runbook: docs/alerts.md#streamprocworkerunready

  - name: shard halted
    interval: 1m
    input_series:
      - { series: 'streamproc_shards{app="bad", status="halted"}', values: 0 1 }
      - { series: 'streamproc_shards{app="fine", status="halted"}', values: 0 0 }
      - { series: 'streamproc_shards{app="fine", status="recovering"}', values: 1 1 }
    alert_rule_test:
      - alertname: StreamprocShardHalted
        eval_time: 1m
        exp_alerts:
          - exp_labels: { app: bad, severity: critical }
            exp_annotations:
              summary: bad has halted 1 of its shards.
              runbook: docs/alerts.md#streamprocshardhalted

  - name: every worker gone, but not one that was replaced
    interval: 1m
    input_series:
      - { series: 'streamproc_ready{app="bad"}', values: 1 stale }
      - { series: 'streamproc_ready{app="fine", instance="old"}', values: 1 stale }
      - { series: 'streamproc_ready{app="fine", instance="new"}', values: _ 0 1x8 }
    alert_rule_test:
      - alertname: StreamprocDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { app: bad, severity: critical }
            exp_annotations:
              summary: bad has no worker that is ready.
              runbook: docs/alerts.md#streamprocdown

  - name: labels stopped, but not before the first, nor with the events
    interval: 5m
    input_series:
      - { series: 'streamproc_labels_read_total{app="bad"}', values: 0 100x18 }
      - { series: 'streamproc_events_read_total{app="bad"}', values: 0+100x19 }
      - { series: 'streamproc_labels_read_total{app="new"}', values: 0x19 }
      - { series: 'streamproc_events_read_total{app="new"}', values: 0+100x19 }
      - { series: 'streamproc_labels_read_total{app="weekend"}', values: 0 100x18 }
      - { series: 'streamproc_events_read_total{app="weekend"}', values: 0 100x18 }
      - { series: 'streamproc_labels_read_total{app="fine"}', values: 0+1x19 }
      - { series: 'streamproc_events_read_total{app="fine"}', values: 0+100x19 }
    alert_rule_test:
      - { alertname: StreamprocLabelsStopped, eval_time: 55m }
      - alertname: StreamprocLabelsStopped
        eval_time: 90m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: bad has had events, but no label for an hour.
              runbook: docs/alerts.md#streamproclabelsstopped

  - name: a join rate that fell or was never good, but not one that is steady or full of retries
    interval: 1m
    input_series:
      - { series: 'streamproc_labels_read_total{app="bad"}', values: 0+100x90 }
      - { series: 'streamproc_labels_total{app="bad", outcome="joined"}', values: 0+100x60 6075+75x29 }
      - { series: 'streamproc_labels_read_total{app="always-bad"}', values: 0+100x90 }
      - { series: 'streamproc_labels_total{app="always-bad", outcome="joined"}', values: 0+25x90 }
      - { series: 'streamproc_labels_read_total{app="steady"}', values: 0+100x90 }
      - { series: 'streamproc_labels_total{app="steady", outcome="joined"}', values: 0+40x90 }
      - { series: 'streamproc_labels_total{app="steady", outcome="duplicate"}', values: 0+35x90 }
    alert_rule_test:
      - alertname: StreamprocJoinRateFell
        eval_time: 90m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: Only 75% of bad's labels find their event.
              runbook: docs/alerts.md#streamprocjoinratefell
          - exp_labels: { app: always-bad, severity: warning }
            exp_annotations:
              summary: Only 25% of always-bad's labels find their event.
              runbook: docs/alerts.md#streamprocjoinratefell

  - name: dead letters, also those made while a shard moved, but not old ones that moved with it
    interval: 1m
    input_series:
      - { series: 'streamproc_events_total{app="bad", shard="0", instance="a", outcome="dead_letter"}', values: 5x19 stale }
      - { series: 'streamproc_labels_total{app="bad", shard="0", instance="a", outcome="dead_letter"}', values: 0x19 stale }
      - { series: 'streamproc_events_total{app="bad", shard="0", instance="b", outcome="dead_letter"}', values: _x22 7x20 }
      - { series: 'streamproc_labels_total{app="bad", shard="0", instance="b", outcome="dead_letter"}', values: _x22 1x20 }
      - { series: 'streamproc_events_total{app="moved", shard="0", instance="a", outcome="dead_letter"}', values: 5x19 stale }
      - { series: 'streamproc_labels_total{app="moved", shard="0", instance="a", outcome="dead_letter"}', values: 0x19 stale }
      - { series: 'streamproc_events_total{app="moved", shard="0", instance="b", outcome="dead_letter"}', values: _x22 5x20 }
      - { series: 'streamproc_labels_total{app="moved", shard="0", instance="b", outcome="dead_letter"}', values: _x22 0x20 }
    alert_rule_test:
      - alertname: StreamprocDeadLetters
        eval_time: 25m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: bad could not read 3 records in 15 minutes.
              runbook: docs/alerts.md#streamprocdeadletters
      - { alertname: StreamprocDeadLetters, eval_time: 40m }

  - name: ambiguous labels, overflow and lost records, even before the first scrape
    interval: 1m
    input_series:
      - { series: 'streamproc_labels_total{app="bad", shard="0", outcome="ambiguous"}', values: 2 2 }
      - { series: 'streamproc_waits_ended_total{app="bad", shard="0", outcome="dropped"}', values: 0 30 }
      - { series: 'streamproc_waits_ended_total{app="bad", shard="1", outcome="dropped"}', values: 0 10 }
      - { series: 'streamproc_records_lost_total{app="bad", shard="0", input="labels"}', values: 0 25 }
      - { series: 'streamproc_labels_total{app="fine", shard="0", outcome="ambiguous"}', values: 0 0 }
      - { series: 'streamproc_waits_ended_total{app="fine", shard="0", outcome="expired"}', values: 0 9 }
      - { series: 'streamproc_records_lost_total{app="fine", shard="0", input="labels"}', values: 0 0 }
    alert_rule_test:
      - alertname: StreamprocAmbiguousLabels
        eval_time: 1m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: bad had 2 labels for IDs that several events share.
              runbook: docs/alerts.md#streamprocambiguouslabels
      - alertname: StreamprocWaitingOverflow
        eval_time: 1m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: bad had no room for 40 events to wait for a label.
              runbook: docs/alerts.md#streamprocwaitingoverflow
      - alertname: StreamprocRecordsLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: { app: bad, severity: critical }
            exp_annotations:
              summary: Kafka deleted 25 records before bad read them.
              runbook: docs/alerts.md#streamprocrecordslost

  - name: an incident that is open and names its cause, and one that no scrape saw open
    interval: 1m
    input_series:
      - { series: 'streamproc_open_incidents{app="bad", shard="0"}', values: 1x20 }
      - { series: 'streamproc_incidents_total{app="bad", shard="0"}', values: 1x20 }
      - { series: 'streamproc_incident_cause_info{app="bad", condition="stuck", stream="mill-1", feature="load"}', values: 1x20 }
      - { series: 'streamproc_open_incidents{app="brief", shard="0"}', values: 0x20 }
      - { series: 'streamproc_incidents_total{app="brief", shard="0"}', values: 0x18 1 1 }
      - { series: 'streamproc_open_incidents{app="fine", shard="0"}', values: 1 0x19 }
      - { series: 'streamproc_incidents_total{app="fine", shard="0"}', values: 1x20 }
    alert_rule_test:
      - alertname: StreamprocIncidentOpen
        eval_time: 20m
        exp_alerts:
          - exp_labels: { app: bad, severity: warning }
            exp_annotations:
              summary: bad has a drift incident. [stuck, stream mill-1, feature load]
              runbook: docs/alerts.md#streamprocincidentopen
          - exp_labels: { app: brief, severity: warning }
            exp_annotations:
              summary: brief has a drift incident.
              runbook: docs/alerts.md#streamprocincidentopen
