{{- $own := .Values.smoke }}
{{- if $own.enabled }}
{{- $name := printf "%s-smoke" (include "shakedown.name" .) }}
{{- range list "nodes" "time" "dollars" }}
{{- if not (get $own.caps .) }}
{{- fail (printf "the smoke specs launch metal, so smoke.caps needs nodes, time and dollars; %s is missing" .) }}
{{- end }}
{{- end }}
{{- if hasKey $own.config "caps" }}
{{- fail "give the caps as smoke.caps, not in smoke.config" }}
{{- end }}
{{- range $own.args }}
{{- if regexMatch "^--(config|context|kubeconfig|target)(=|$)" . }}
{{- fail (printf "smoke.args cannot have %s, since the caps and the sweeps depend on the chart's own" .) }}
{{- end }}
{{- end }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "smoke needs Kubernetes 1.30, as deploy/run.yaml does" }}
{{- end }}
{{- $seconds := 0 }}
{{- range regexFindAll "[0-9]+[hms]" $own.caps.time -1 }}
{{- $seconds = add $seconds (mul (regexFind "[0-9]+" . | atoi) (get (dict "h" 3600 "m" 60 "s" 1) (regexFind "[hms]" .))) }}
{{- end }}
{{- if eq (int $seconds) 0 }}
{{- fail "smoke.caps.time must be more than zero" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shakedown.metadata" (list . "smoke") | nindent 2 }}
  annotations: {{ toJson $own.serviceAccount.annotations }}
---
# Its only right is to act as the account of deploy/run.yaml. A binding to that one's roles would escape the admission
# policy which keeps a run to its own objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: shakedown}
rules:
  - {apiGroups: [""], verbs: [impersonate], resources: [serviceaccounts], resourceNames: [run]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: shakedown}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "shakedown.metadata" (list . "smoke") | nindent 2 }}
data:
  config.yaml: {{ merge (dict "caps" $own.caps) $own.config (dict "version" 1) | toYaml | quote }}
  kubeconfig: |
    apiVersion: v1
    kind: Config
    contexts: [{name: in-cluster, context: {cluster: own, user: run}}]
    clusters:
      - name: own
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: run
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
          as: system:serviceaccount:shakedown:run
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "shakedown.metadata" (list . "smoke") | nindent 2 }}
spec:
  schedule: {{ quote $own.schedule }}
  timeZone: {{ quote $own.timeZone }}
  suspend: {{ $own.suspend }}
  concurrencyPolicy: Forbid
  # A run that has missed its time does not start at some other.
  startingDeadlineSeconds: 1800
  jobTemplate:
    spec:
      # Pod 0 runs, and is never tried again. However it ends, pods 1 and 2 then sweep in turn; the second is for a first
      # that was killed too. The Job has no deadline of its own, since that would cancel them.
      completionMode: Indexed
      completions: 3
      parallelism: 1
      backoffLimitPerIndex: 0
      # A pod on a lost node may never finish terminating.
      podReplacementPolicy: TerminatingOrFailed
      template:
        metadata:
          labels: {{- include "shakedown.selector" (list . "smoke") | nindent 12 }}
          annotations: {{ merge (dict "karpenter.sh/do-not-disrupt" "true") $own.podAnnotations | toJson }}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          activeDeadlineSeconds: {{ add $seconds $own.cleanUpSeconds }}
          terminationGracePeriodSeconds: {{ int64 $own.cleanUpSeconds }}
          {{- include "shakedown.pod" (list . $own) | nindent 10 }}
          containers:
            - name: smoke
              {{- include "shakedown.container" (list . $own) | nindent 14 }}
              workingDir: /reports
              args:
                - smoke-job
                - --index=$(JOB_COMPLETION_INDEX)
                - --kubeconfig=/config/kubeconfig
                - --context=in-cluster
                - --config=/config/config.yaml
                - --
                {{- range $own.args }}
                - {{ quote . }}
                {{- end }}
              env: {{ prepend $own.env (dict "name" "HOME" "value" "/tmp") | toJson }}
              volumeMounts:
                - {name: config, mountPath: /config, readOnly: true}
                - {name: reports, mountPath: /reports}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: config, configMap: {name: {{ $name }}}}
            - {name: tmp, emptyDir: {}}
            - name: reports
              {{- if $own.reportsClaim }}
              persistentVolumeClaim: {claimName: {{ quote $own.reportsClaim }}}
              {{- else }}
              emptyDir: {}
              {{- end }}
{{- end }}
