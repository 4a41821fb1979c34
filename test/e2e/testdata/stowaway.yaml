# Somebody's pod that settles on the first node of a run.
apiVersion: v1
kind: Pod
metadata: {name: stowaway, namespace: accounts}
spec:
  tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: shakedown.test/run, operator: Exists}]}]
  containers: [{name: main, image: example.com/pause:1}]
