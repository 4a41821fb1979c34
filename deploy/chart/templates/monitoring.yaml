{{- $operator := include "shakedown.operator" . }}
{{- $own := .Values.prometheus }}
apiVersion: v1
kind: Service
metadata:
  {{- include "shakedown.metadata" (list . "watch") | nindent 2 }}
  {{- if not $operator }}
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
  {{- end }}
spec:
  selector: {{- include "shakedown.selector" (list . "watch") | nindent 4 }}
  ports: [{name: metrics, port: 9464, targetPort: metrics}]
{{- if $operator }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "shakedown.metadata" (list . "watch" $own.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "shakedown.selector" (list . "watch") | nindent 6 }}
  endpoints: [{port: metrics, interval: {{ $own.interval }}}]
{{- end }}
{{- if and $own.rules $operator }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "shakedown.metadata" (list . "rules" $own.labels) | nindent 2 }}
spec: {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- else if $own.rules }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "shakedown.metadata" (list . "rules" $own.labels) | nindent 2 }}
data: {{- (.Files.Glob "files/rules.yaml").AsConfig | nindent 2 }}
{{- end }}
{{- if .Values.grafana.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "shakedown.metadata" (list . "dashboard" .Values.grafana.labels) | nindent 2 }}
data:
  shakedown.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
