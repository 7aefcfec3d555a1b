# Build it from deploy/Dockerfile, and push it to a registry of yours.
image:
  repository: fleetstep
  # Default: the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret that you make. The chart never generates the key: one that changed would leave the data unreadable.
#   key              32 bytes in base64
#   admin-token      at least 16 characters
#   valkey-password  letters and digits; for the bundled Valkey
#   redis-url        in its place, where valkey.enabled is false
secretName: fleetstep

# For the hub and the workers, such as FLEETSTEP_KEEP_ROLLOUTS or HTTPS_PROXY.
env: []
# Such as the CA of an external Redis, or the file that FLEETSTEP_OIDC names.
volumes: []
volumeMounts: []

# Whether pods set runAsUser, runAsGroup and fsGroup: true, false, or auto, which is false only on OpenShift.
fixedUserIds: auto

hub:
  replicas: 2
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

worker:
  replicas: 2
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

# For a cloud's workload identity. fleetstep needs no rights on the cluster that it runs in.
serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  port: 7440
  annotations: {}

tls:
  # False serves plain HTTP, for where a mesh or a proxy beside the hub has TLS.
  enabled: true
  # A kubernetes.io/tls Secret. Default: one is made, signed by itself, for the Service's names and localhost.
  secretName: ''

# One server, on a volume. For failover, set enabled to false and give Sentinel's URL as redis-url.
valkey:
  enabled: true
  image: valkey/valkey:9.1
  # At 90% of this no hop starts. Keep it to half the memory limit: rewriting the log forks the server.
  maxmemory: 1gb
  storage: 8Gi
  storageClassName: ''
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []

serviceMonitor:
  enabled: false
  labels: {}
  # A Secret whose key "token" is from "fleetstep token create prometheus --role viewer".
  tokenSecretName: fleetstep-metrics
  # Default: trust the hub's own certificate, under the Service's name.
  tlsConfig: {}
