# Workers keep their state in Kafka, so they need no volume and no stable name.
# There is no `replicas`: scaling.yaml decides it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamproc
  labels: { app.kubernetes.io/name: streamproc }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: streamproc }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: streamproc }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # A Service named streamproc would add STREAMPROC_* variables, which are unknown settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: streamproc }
      containers:
        - name: worker
          image: streamproc
          args: [run]
          env:
            - { name: STREAMPROC_BROKERS, value: "kafka.example.com:9093" }
            - { name: STREAMPROC_APP, value: streamproc }
            - { name: STREAMPROC_FEATURES_TOPIC, value: features }
            - { name: STREAMPROC_LABELS_TOPIC, value: labels }
            - { name: STREAMPROC_PREDICTIONS_TOPIC, value: predictions }
            - { name: STREAMPROC_KAFKA__SECURITY_PROTOCOL, value: SASL_SSL }
            - { name: STREAMPROC_KAFKA__SSL_CA_LOCATION, value: /etc/kafka/ca.crt }
            - { name: STREAMPROC_KAFKA__SASL_MECHANISM, value: SCRAM-SHA-512 }
            - { name: STREAMPROC_KAFKA__SASL_USERNAME, value: "${file:/etc/kafka/username}" }
            - { name: STREAMPROC_KAFKA__SASL_PASSWORD, value: "${file:/etc/kafka/password}" }
          ports:
            - { name: metrics, containerPort: 9464 }
          # Five minutes, for a node whose CPU the image was not compiled for.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          # A worker computes on one core. A CPU limit would only throttle it, and add latency.
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: kafka, mountPath: /etc/kafka, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: kafka
          secret: { secretName: streamproc-kafka, defaultMode: 0440 }
        - name: tmp
          emptyDir: { sizeLimit: 256Mi }
