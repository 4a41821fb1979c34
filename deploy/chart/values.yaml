# Required: where you pushed `make image`, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
# As in [{name: registry}].
imagePullSecrets: []

watcher:
  interval: 15s
  # A finding already allows for the usual waits. It pages when it has lasted this much longer.
  stuckFor: 30s
  # Write the cause as an Event on each stuck VM. This is the watcher's only right to write.
  events: true
  # Also read instances, routes and consoles from EC2, with the role of the account below.
  aws: false
  # Where Karpenter and kube-ovn-controller run. No other logs can be read.
  logNamespaces: [kube-system]
  # A Secret of yours, with the URL to which faults are posted.
  webhook: {secretName: "", secretKey: url}
  bundles: {max: 50, maxMiB: 768}
  # The volume keeps the bundles, the open faults and the posts that are still owed. Without it they go with the pod.
  persistence: {enabled: true, size: 1Gi, storageClass: ""}
  serviceAccount: {annotations: {}}
  resources:
    requests: {cpu: 20m, memory: 300Mi}
    limits: {memory: 1Gi}
  env: []
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  # It has to keep running when Karpenter does not.
  tolerations: [{key: CriticalAddonsOnly, operator: Exists}]

prometheus:
  # true makes a ServiceMonitor and a PrometheusRule. false annotates the Service, and puts the rules in a ConfigMap.
  # auto goes by whether the cluster has the operator's API.
  operator: auto
  # For those objects, so that your Prometheus selects them, as in {release: kube-prometheus-stack}.
  labels: {}
  interval: 15s
  # Turn the rules off if the webhook reaches the same people.
  rules: true

grafana:
  dashboard: true
  # By which Grafana's sidecar finds the ConfigMap.
  labels: {grafana_dashboard: "1"}

# Runs the smoke specs on a schedule. They launch metal. Apply deploy/run.yaml first.
smoke:
  enabled: false
  schedule: "0 5 * * 1"
  timeZone: Etc/UTC
  suspend: false
  # Required, as in {nodes: 3, time: 3h, dollars: 50}.
  caps: {}
  # The other keys of the run's configuration, such as pools, images and aws.
  config: {}
  # Further flags of `shakedown run`, as in [--focus=linux-first-start].
  args: []
  # For a run's own clean-up, when its pod is deleted. Metal takes up to 20 minutes to end.
  cleanUpSeconds: 2400
  # A claim of yours for the reports. Without one, the pod's log has the summary.
  reportsClaim: ""
  serviceAccount: {annotations: {}}
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}
  env: []
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
