# Refuses what the nodes of a cluster with only a private registry could not pull. KubeVirt's and CDI's own pods are exempt.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: private-registry}
spec:
  matchConstraints:
    namespaceSelector: {matchExpressions: [{key: shakedown.test/run, operator: Exists}]}
    resourceRules:
      - apiGroups: ["", kubevirt.io, cdi.kubevirt.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [pods, virtualmachineinstances, datavolumes]
  variables:
    - {name: kind, expression: request.resource.resource}
  validations:
    - message: a pod needs an image of mirror.example, and its login
      expression: >-
        variables.kind != 'pods' || object.metadata.?labels[?'kubevirt.io'].hasValue()
        || object.metadata.?labels[?'cdi.kubevirt.io'].hasValue()
        || (object.spec.containers.all(c, c.image.startsWith('mirror.example/')) && has(object.spec.imagePullSecrets))
    - message: a container disk needs an image of mirror.example, and its login
      expression: >-
        variables.kind != 'virtualmachineinstances' || object.spec.volumes.all(v, !has(v.containerDisk)
        || (v.containerDisk.image.startsWith('mirror.example/') && has(v.containerDisk.imagePullSecret)))
    - message: an import needs the login
      expression: variables.kind != 'datavolumes' || has(object.spec.source.registry.secretRef)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: private-registry}
spec: {policyName: private-registry, validationActions: [Deny]}
