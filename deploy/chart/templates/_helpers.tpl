{{/* A CronJob's name, its time and a pod's index must fit into a host name. */}}
{{- define "shakedown.name" -}}
{{ ternary .Release.Name (printf "%s-shakedown" .Release.Name) (contains "shakedown" .Release.Name) | trunc 44 | trimSuffix "-" }}
{{- end }}

{{/* These take a list of the root and the component. */}}
{{- define "shakedown.selector" -}}
app.kubernetes.io/name: shakedown
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* A third item has further labels. */}}
{{- define "shakedown.metadata" -}}
name: {{ include "shakedown.name" (first .) }}-{{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- $further := ternary (last .) dict (eq (len .) 3) }}
  {{- merge (deepCopy $further) (include "shakedown.selector" . | fromYaml) | toYaml | nindent 2 }}
{{- end }}

{{- define "shakedown.operator" -}}
{{- $wanted := toString .Values.prometheus.operator }}
{{- if or (eq $wanted "true") (and (eq $wanted "auto") (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}true{{ end }}
{{- end }}

{{/* These take a list of the root and the component's values. */}}
{{- define "shakedown.pod" -}}
{{- $own := last . -}}
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
priorityClassName: {{ quote $own.priorityClassName }}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $own.nodeSelector | toJson }}
tolerations: {{ toJson $own.tolerations }}
enableServiceLinks: false
affinity:
  nodeAffinity:
    # A run breaks its own nodes, and cannot remove one that holds another's pod.
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: shakedown.test/run, operator: DoesNotExist}]}]
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference: {matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]}
securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
{{- end }}

{{- define "shakedown.container" -}}
image: {{ required "set image to where you pushed `make image`, with its tag" (first .).Values.image | quote }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
resources: {{ toJson (last .).resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
