# What --allow-shared-controllers needs besides run.yaml. `shakedown init` moves it to where Karpenter and kube-ovn run.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: shakedown-controllers, namespace: kube-system}
rules:
  - {apiGroups: [apps], verbs: [patch], resources: [deployments], resourceNames: [karpenter]}
  - {apiGroups: [apps], verbs: [patch], resources: [deployments, deployments/scale], resourceNames: [kube-ovn-controller]}
  - {apiGroups: [apps], verbs: [patch], resources: [daemonsets], resourceNames: [kube-ovn-cni]}
  # A remedy has `kubectl rollout undo`.
  - {apiGroups: [apps], verbs: [list], resources: [replicasets]}
  - {apiGroups: [""], verbs: [delete], resources: [pods]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shakedown-controllers, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shakedown-controllers}
subjects: [{kind: Group, name: shakedown-runs}, {kind: ServiceAccount, name: run, namespace: shakedown}]
