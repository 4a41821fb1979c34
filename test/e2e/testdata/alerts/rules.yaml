rule_files: [../../../../deploy/chart/files/rules.yaml]
evaluation_interval: 15s
tests:
  - name: a fault outlasts its watcher, and ends when a new one sees none
    interval: 1m
    input_series:
      - series: shakedown_fault_subjects{cause="node-not-ready", subject_kind="Node", subject_name="a", pod="old"}
        values: 1 1 stale
      - {series: 'shakedown_blind{pod="old"}', values: 0 0 stale}
      - {series: 'shakedown_blind{pod="new"}', values: _x20 1x9 0x9}
    promql_expr_test:
      - {eval_time: 1m, expr: &firing 'count(ALERTS{alertstate="firing"})', exp_samples: [{labels: "{}", value: 1}]}
      - {eval_time: 19m, expr: *firing, exp_samples: [{labels: "{}", value: 2}]}
      - {eval_time: 29m, expr: *firing, exp_samples: [{labels: "{}", value: 2}]}
      - {eval_time: 31m, expr: *firing, exp_samples: []}
    alert_rule_test:
      - eval_time: 19m
        alertname: ShakedownStuck
        exp_alerts:
          - exp_labels: {severity: critical, cause: node-not-ready, subject_kind: Node, subject_name: a}
            exp_annotations:
              summary: "Node a is stuck: node-not-ready"
              description: "Subjects with this fault: 1. `shakedown diagnose -A` gives the evidence and the remedy."
              runbook: shakedown explain node-not-ready
  - name: only an error is predicted, and only a webhook that stays behind has failed
    interval: 1m
    input_series:
      - {series: shakedown_blind, values: 0x40}
      - {series: 'shakedown_predicted_subjects{cause="a", severity="error"}', values: 3x40}
      - {series: 'shakedown_predicted_subjects{cause="b", severity="warning"}', values: 3x40}
      - {series: shakedown_webhook_queued_posts, values: 1x5 0x5 1x30}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: []}
      - eval_time: 35m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="ShakedownStallPredicted"}', value: 1}
          - {labels: '{alertname="ShakedownWebhookFailing"}', value: 1}
