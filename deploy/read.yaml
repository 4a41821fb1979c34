# What `diagnose`, `preflight` and `collect` need; only `diagnose --watch` watches.
# It is given to the group shakedown-readers, and to the pod of watch.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shakedown-read}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shakedown-read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shakedown-read}
subjects: [{kind: Group, name: shakedown-readers}, {kind: ServiceAccount, name: watch, namespace: shakedown}]
---
# Logs are read only where Karpenter and kube-ovn run. Repeat these two objects for any other such namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: shakedown-read-logs, namespace: kube-system}
rules:
  - {apiGroups: [""], verbs: [get], resources: [pods/log]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shakedown-read-logs, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shakedown-read-logs}
subjects: [{kind: Group, name: shakedown-readers}, {kind: ServiceAccount, name: watch, namespace: shakedown}]
