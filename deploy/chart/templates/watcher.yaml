{{- $name := printf "%s-watch" (include "shakedown.name" .) }}
{{- $own := .Values.watcher }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "shakedown.metadata" (list . "watch") | nindent 2 }}
spec:
  # Two watchers would post each fault twice.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "shakedown.selector" (list . "watch") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "shakedown.selector" (list . "watch") | nindent 8 }}
      annotations: {{ toJson $own.podAnnotations }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "shakedown.pod" (list . $own) | nindent 6 }}
      containers:
        - name: watch
          {{- include "shakedown.container" (list . $own) | nindent 10 }}
          args:
            - diagnose
            - --all-namespaces
            - --watch
            - --interval={{ $own.interval }}
            - --stuck-for={{ $own.stuckFor }}
            - --bundle-dir=/bundles
            - --max-bundles={{ int64 $own.bundles.max }}
            - --max-mib={{ int64 $own.bundles.maxMiB }}
            - --metrics-address=:9464
            {{- if $own.events }}
            - --events
            {{- end }}
            {{- if $own.aws }}
            - --aws
            {{- end }}
            {{- if $own.webhook.secretName }}
            - --webhook-file=/webhook/url
            {{- end }}
          env: {{ toJson $own.env }}
          ports: [{name: metrics, containerPort: 9464}]
          readinessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, periodSeconds: 30}
          volumeMounts:
            - {name: bundles, mountPath: /bundles}
            {{- if $own.webhook.secretName }}
            - {name: webhook, mountPath: /webhook, readOnly: true}
            {{- end }}
      volumes:
        - name: bundles
          {{- if $own.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ $name }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- if $own.webhook.secretName }}
        - name: webhook
          secret:
            secretName: {{ quote $own.webhook.secretName }}
            items: [{key: {{ quote $own.webhook.secretKey }}, path: url}]
        {{- end }}
{{- if $own.persistence.enabled }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "shakedown.metadata" (list . "watch") | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $own.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources: {requests: {storage: {{ quote $own.persistence.size }}}}
{{- end }}
