# Needs KEDA. It reads the lag of the offsets that workers commit for the features topic.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: streamproc
spec:
  scaleTargetRef:
    name: streamproc
  minReplicaCount: 2
  maxReplicaCount: 8 # one more than the shards is enough: further workers only stand by
  advanced:
    horizontalPodAutoscalerConfig:
      # A shard that moves must be recovered, which itself adds lag. So change slowly.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{ type: Pods, value: 2, periodSeconds: 120 }]
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{ type: Pods, value: 1, periodSeconds: 300 }]
  triggers:
    - type: kafka
      authenticationRef:
        name: streamproc-kafka
      metadata:
        bootstrapServersFromEnv: STREAMPROC_BROKERS
        consumerGroupFromEnv: STREAMPROC_APP
        topicFromEnv: STREAMPROC_FEATURES_TOPIC
        lagThreshold: "50000" # events a worker
        offsetResetPolicy: earliest
        excludePersistentLag: "true" # more workers cannot help a halted shard
        sasl: scram_sha512
        tls: enable
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: streamproc-kafka
spec:
  secretTargetRef:
    - { parameter: username, name: streamproc-kafka, key: username }
    - { parameter: password, name: streamproc-kafka, key: password }
    - { parameter: ca, name: streamproc-kafka, key: ca.crt }
