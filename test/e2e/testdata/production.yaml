apiVersion: v1
kind: Namespace
metadata: {name: accounts}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: ledger, namespace: accounts}
spec:
  runStrategy: Always
  template:
    spec:
      nodeSelector: {karpenter.sh/capacity-type: on-demand}
      domain: {memory: {guest: 2Gi}, devices: {}}
