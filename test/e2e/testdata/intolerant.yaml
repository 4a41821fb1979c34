# It runs on every pool's nodes, and tolerates no run's taint.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: intolerant, namespace: default}
spec:
  selector: {matchLabels: {app: intolerant}}
  template:
    metadata: {labels: {app: intolerant}}
    spec:
      containers: [{name: agent, image: example.com/agent:1}]
