apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamproc
spec:
  maxUnavailable: 1
  # A worker that is not ready, as in a broker outage, must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: streamproc }
