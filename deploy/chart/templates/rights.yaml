{{- $name := printf "%s-watch" (include "shakedown.name" .) }}
{{- $account := dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shakedown.metadata" (list . "watch") | nindent 2 }}
  annotations: {{ toJson .Values.watcher.serviceAccount.annotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules:
  - {apiGroups: [""], verbs: [list, watch], resources: [nodes, pods, events, persistentvolumes, persistentvolumeclaims, resourcequotas]}
  - {apiGroups: [apps], verbs: [list, watch], resources: [deployments, daemonsets, controllerrevisions]}
  - {apiGroups: [policy], verbs: [list, watch], resources: [poddisruptionbudgets]}
  - {apiGroups: [karpenter.sh], verbs: [list, watch], resources: [nodepools, nodeclaims, nodeoverlays]}
  - {apiGroups: [karpenter.k8s.aws, karpenter.azure.com], verbs: [list, watch], resources: [ec2nodeclasses, aksnodeclasses]}
  - {apiGroups: [kubevirt.io], verbs: [list, watch], resources: [kubevirts, virtualmachines, virtualmachineinstances, virtualmachineinstancemigrations]}
  - {apiGroups: [cdi.kubevirt.io], verbs: [list, watch], resources: [datavolumes, datasources, storageprofiles, cdis]}
  - {apiGroups: [storage.k8s.io], verbs: [list, watch], resources: [storageclasses, volumeattachments, csinodes]}
  - {apiGroups: [k8s.cni.cncf.io], verbs: [list, watch], resources: [network-attachment-definitions]}
  - apiGroups: [instancetype.kubevirt.io]
    verbs: [list, watch]
    resources: [virtualmachinepreferences, virtualmachineclusterpreferences, virtualmachineinstancetypes, virtualmachineclusterinstancetypes]
  - {apiGroups: [kubeovn.io], verbs: [list, watch], resources: [subnets, ips]}
  {{- if .Values.watcher.events }}
  - {apiGroups: [""], verbs: [create], resources: [events]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{{ toJson $account }}]
{{- range .Values.watcher.logNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ quote . }}}
rules:
  - {apiGroups: [""], verbs: [get], resources: [pods/log]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ quote . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{{ toJson $account }}]
{{- end }}
