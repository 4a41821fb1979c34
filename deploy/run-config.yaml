# What --allow-cluster-config needs besides run.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shakedown-config}
rules:
  - {apiGroups: [kubevirt.io], verbs: [get, patch], resources: [kubevirts]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shakedown-config}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shakedown-config}
subjects: [{kind: Group, name: shakedown-runs}, {kind: ServiceAccount, name: run, namespace: shakedown}]
