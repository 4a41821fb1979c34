groups:
  - name: shakedown
    interval: 15s
    rules:
      # A fault is over only when a watcher that can see says so. Until then this series carries itself on.
      - record: shakedown:fault_subjects:held
        expr: >-
          max by (cause, subject_kind, subject_namespace, subject_name) (shakedown_fault_subjects)
          or (shakedown:fault_subjects:held unless on () shakedown_blind == 0)
      # The watcher has already waited for the fault to last.
      - alert: ShakedownStuck
        expr: shakedown:fault_subjects:held > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.subject_kind }} {{ with $labels.subject_namespace }}{{ . }}/{{ end }}{{ $labels.subject_name }}
            is stuck: {{ $labels.cause }}
          description: >-
            Subjects with this fault: {{ $value }}. `shakedown diagnose -A` gives the evidence and the remedy.
          runbook: shakedown explain {{ $labels.cause }}
      - alert: ShakedownBlind
        expr: (max(shakedown_blind) or absent(shakedown_blind)) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The watcher cannot see the cluster, so a stall may go unreported.
          description: The log of its pod says why. If that says nothing, Prometheus does not scrape it.
      - alert: ShakedownWebhookFailing
        expr: max(shakedown_webhook_queued_posts) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook has not taken the watcher's posts for ten minutes.
          description: They are kept, and the log of the watcher's pod says why.
      - alert: ShakedownStallPredicted
        expr: max by (cause) (shakedown_predicted_subjects{severity="error"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "VMs would get stuck if they needed a new node: {{ $labels.cause }}"
          description: "Subjects at risk: {{ $value }}. `shakedown preflight -A` names them."
          runbook: shakedown explain {{ $labels.cause }}
