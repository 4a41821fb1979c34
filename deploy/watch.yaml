# Runs `shakedown diagnose --watch` with the access of read.yaml. Set the image to where you pushed `make image`.
apiVersion: v1
kind: Namespace
metadata:
  name: shakedown
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: watch, namespace: shakedown}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bundles, namespace: shakedown}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: watch, namespace: shakedown}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: shakedown-watch}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shakedown-watch}
    spec:
      serviceAccountName: watch
      # It has to keep running when Karpenter does not.
      tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference: {matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: watch
          image: shakedown:local
          args: [diagnose, --all-namespaces, --watch, --interval=1m, --stuck-for=2m, --bundle-dir=/bundles, --max-bundles=50, --max-mib=768]
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 1Gi}
          volumeMounts: [{name: bundles, mountPath: /bundles}]
      volumes:
        - name: bundles
          persistentVolumeClaim: {claimName: bundles}
