# What `run --target cluster` and `sweep` need. It is given to the group shakedown-runs, and to the ServiceAccount shakedown/run.
# RBAC cannot go by labels, so the policy at the end confines their writes to what runs have made. It needs Kubernetes 1.30.
apiVersion: v1
kind: Namespace
metadata:
  name: shakedown
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: run, namespace: shakedown}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shakedown-run}
rules:
  - {apiGroups: [""], verbs: [get, list, watch], resources: [pods, events, persistentvolumes, persistentvolumeclaims]}
  - {apiGroups: [""], verbs: [get, list, watch, create, delete], resources: [namespaces]}
  - {apiGroups: [""], verbs: [get, list, watch, patch, delete], resources: [nodes]}
  - {apiGroups: [apps], verbs: [get, list, watch], resources: [deployments, daemonsets]}
  - {apiGroups: [policy], verbs: [list, watch], resources: [poddisruptionbudgets]}
  - {apiGroups: [""], verbs: [patch], resources: [persistentvolumes]}
  - {apiGroups: [storage.k8s.io], verbs: [list, create, deletecollection], resources: [storageclasses]}
  - {apiGroups: [storage.k8s.io], verbs: [get, watch], resources: [volumeattachments, csinodes, csidrivers]}
  - {apiGroups: [cdi.kubevirt.io], verbs: [watch], resources: [datavolumes]}
  - {apiGroups: [cdi.kubevirt.io], verbs: [get, watch, patch], resources: [storageprofiles]}
  - {apiGroups: [karpenter.sh], verbs: [get, list, watch, create, patch, delete, deletecollection], resources: [nodepools, nodeoverlays]}
  - {apiGroups: [karpenter.sh], verbs: [get, list, watch, delete, deletecollection], resources: [nodeclaims]}
  - {apiGroups: [karpenter.k8s.aws], verbs: [get, list, watch], resources: [ec2nodeclasses]}
  - {apiGroups: [karpenter.azure.com], verbs: [get, list, watch], resources: [aksnodeclasses]}
  - {apiGroups: [kubevirt.io], verbs: [list, watch], resources: [kubevirts, virtualmachines, virtualmachineinstances]}
  - apiGroups: [instancetype.kubevirt.io]
    verbs: [get, list]
    resources: [virtualmachinepreferences, virtualmachineclusterpreferences, virtualmachineinstancetypes, virtualmachineclusterinstancetypes]
  - {apiGroups: [kubeovn.io], verbs: [get, list, watch, create, patch, delete, deletecollection], resources: [subnets, ips]}
  # These explain a VM that is stuck.
  - {apiGroups: [kubevirt.io], verbs: [list], resources: [virtualmachineinstancemigrations]}
  - {apiGroups: [k8s.cni.cncf.io], verbs: [list], resources: [network-attachment-definitions]}
  - {apiGroups: [""], verbs: [list], resources: [resourcequotas]}
  - {apiGroups: [apps], verbs: [list], resources: [controllerrevisions]}
  - {apiGroups: [storage.k8s.io], verbs: [list], resources: [volumeattachments, csinodes]}
  - {apiGroups: [cdi.kubevirt.io], verbs: [list], resources: [datavolumes, datasources, storageprofiles, cdis]}
  - {apiGroups: [rbac.authorization.k8s.io], verbs: [create], resources: [rolebindings]}
  - {apiGroups: [rbac.authorization.k8s.io], verbs: [bind], resources: [clusterroles], resourceNames: [shakedown-spec]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shakedown-run}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shakedown-run}
subjects: [{kind: Group, name: shakedown-runs}, {kind: ServiceAccount, name: run, namespace: shakedown}]
---
# A run binds this to itself in each namespace that it makes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shakedown-spec}
rules:
  - {apiGroups: [""], verbs: [get, list, create, patch, delete, deletecollection], resources: [pods, configmaps, persistentvolumeclaims]}
  - {apiGroups: [""], verbs: [get, create, patch], resources: [resourcequotas]}
  - {apiGroups: [""], verbs: [patch], resources: [namespaces]}
  - {apiGroups: [instancetype.kubevirt.io], verbs: [create], resources: [virtualmachineinstancetypes, virtualmachinepreferences]}
  - {apiGroups: [""], verbs: [create], resources: [secrets]}
  - {apiGroups: [""], verbs: [create], resources: [pods/eviction]}
  - {apiGroups: [""], verbs: [patch], resources: [pods/resize]}
  - {apiGroups: [apps], verbs: [get, create, patch, delete, deletecollection], resources: [deployments, replicasets]}
  - {apiGroups: [policy], verbs: [get, create, patch, delete, deletecollection], resources: [poddisruptionbudgets]}
  - {apiGroups: [kubevirt.io], verbs: [get, create, patch, delete, deletecollection], resources: [virtualmachines, virtualmachineinstances, virtualmachineinstancemigrations]}
  - {apiGroups: [kubevirt.io], verbs: [get, patch], resources: [virtualmachines/status]}
  - apiGroups: [subresources.kubevirt.io]
    verbs: [update]
    resources: [virtualmachines/start, virtualmachines/stop, virtualmachines/restart, virtualmachines/migrate, virtualmachineinstances/pause, virtualmachineinstances/unpause]
  - {apiGroups: [cdi.kubevirt.io], verbs: [get, create, delete, deletecollection], resources: [datavolumes]}
  - {apiGroups: [k8s.cni.cncf.io], verbs: [create, delete, deletecollection], resources: [network-attachment-definitions]}
---
# The Lease is always in kube-system. `shakedown init` moves the other rules to where Karpenter and kube-ovn run.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: shakedown-run, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], verbs: [create], resources: [leases]}
  - {apiGroups: [coordination.k8s.io], verbs: [get, update, delete], resources: [leases], resourceNames: [shakedown-run]}
  - {apiGroups: [""], verbs: [get], resources: [pods/log]}
  # These two are ways to Karpenter's metrics, and the Lease names its leader.
  - {apiGroups: [""], verbs: [get], resources: [pods/proxy]}
  - {apiGroups: [""], verbs: [create], resources: [pods/portforward]}
  - {apiGroups: [coordination.k8s.io], verbs: [get], resources: [leases], resourceNames: [karpenter-leader-election]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shakedown-run, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shakedown-run}
subjects: [{kind: Group, name: shakedown-runs}, {kind: ServiceAccount, name: run, namespace: shakedown}]
---
# One spec deletes the virt-handler of a node of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: shakedown-handler, namespace: kubevirt}
rules:
  - {apiGroups: [""], verbs: [delete], resources: [pods]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shakedown-handler, namespace: kubevirt}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shakedown-handler}
subjects: [{kind: Group, name: shakedown-runs}, {kind: ServiceAccount, name: run, namespace: shakedown}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: shakedown-fence}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [namespaces, nodes, nodepools, nodeclaims, nodeoverlays, subnets, ips, rolebindings, leases, pods, storageclasses, storageprofiles, persistentvolumes]
      - {apiGroups: [""], apiVersions: ["*"], operations: [CONNECT], resources: [pods/portforward]}
  matchConditions:
    - name: runs
      expression: request.userInfo.username == 'system:serviceaccount:shakedown:run' || 'shakedown-runs' in request.userInfo.groups
  variables:
    - {name: resource, expression: request.resource.resource}
    - {name: versions, expression: "[dyn(object), dyn(oldObject)].filter(o, o != null)"}
  validations:
    - message: shakedown may change only what its runs have made
      reason: Forbidden
      expression: >-
        request.operation == 'CONNECT' ? request.name.contains('karpenter')
        : variables.resource == 'leases' ? variables.versions.all(o, o.metadata.name == 'shakedown-run')
        : variables.resource == 'nodepools' ? variables.versions.all(o, o.spec.template.?metadata.?labels[?'shakedown.test/run'].hasValue())
        : variables.resource == 'ips' ? variables.versions.all(o, o.spec.?subnet.orValue('').startsWith('shakedown-'))
        : variables.resource == 'storageprofiles' ? variables.versions.all(o, o.metadata.name.startsWith('shakedown-'))
        : variables.resource == 'persistentvolumes' ? request.operation == 'UPDATE' && oldObject.spec.?storageClassName.orValue('').startsWith('shakedown-')
        : variables.resource in ['pods', 'rolebindings'] ? dyn(namespaceObject).metadata.?labels[?'shakedown.test/run'].hasValue()
          || (variables.resource == 'pods' && request.operation == 'DELETE'
            && (oldObject.metadata.?labels[?'kubevirt.io'].orValue('') == 'virt-handler' || oldObject.metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'karpenter'
              || oldObject.metadata.?labels.?app.orValue('') in ['kube-ovn-controller', 'kube-ovn-cni']))
        : variables.versions.all(o, o.metadata.?labels[?'shakedown.test/run'].hasValue())
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: shakedown-fence}
spec: {policyName: shakedown-fence, validationActions: [Deny]}
