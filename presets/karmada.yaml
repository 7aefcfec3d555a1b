apiVersion: fleetstep/v1
kind: Product
metadata:
  name: karmada
spec:
  source: { github: karmada-io/karmada }
  namespace: karmada-system
  images: ['*/karmada/karmada-*']
  # 1.0 moved the Cluster kind from a CRD to the aggregated API server, and its objects must be migrated manually.
  oldest: v1.0.0
  defaults:
    name: karmada-webhook
    namespace: karmada-system
    image_pull_policy: IfNotPresent
    member_cluster_api_endpoint: ''
    KUBE_CACHE_MUTATION_DETECTOR: 'false'
  # Only the development manifests set these. They evict workloads, or speed up failover, across the federation.
  optInFlags:
    - --enable-no-execute-taint-eviction
    - --allow-no-execute-taint-policy
    - --failover-eviction-timeout
    - --default-not-ready-toleration-seconds
    - --default-unreachable-toleration-seconds
    # Enables controllers that are off by default, and that write replica counts back to resource templates.
    - --controllers
  # Files are named one by one: artifacts/deploy mixes the objects of two clusters, and also contains
  # etcd, kube-apiserver, kube-controller-manager and Secret templates, none of which this Product upgrades.
  parts:
    - name: apis
      role: apiserver
      kustomize: charts/**/_crds
      files:
        - artifacts/deploy/admin-clusterrole-aggregation.yaml
        - artifacts/deploy/bootstrap-token-configuration.yaml
        - artifacts/deploy/cluster-proxy-admin-rbac.yaml
      # 1.12 drops these, but agents that registered before it still depend on them.
      ignore:
        - ClusterRole/system:karmada:agent
        - ClusterRoleBinding/system:karmada:agent
        - ClusterRoleBinding/karmada:agent-autoapprove-certificate-rotation
    - name: retired-webhooks
      role: apiserver
      files: [artifacts/deploy/webhook-configuration.yaml]
      removalsOnly: true
    - name: servers
      role: host
      files:
        - artifacts/deploy/{namespace,serviceaccount}.yaml
        - artifacts/deploy/karmada-{webhook,aggregated-apiserver,search,metrics-adapter}.yaml
      # From 1.13 the manifests enable every alpha feature.
      keep: [--feature-gates]
    - name: registrations
      role: apiserver
      files:
        - artifacts/deploy/webhook-configuration.yaml
        - artifacts/deploy/*apiservice.yaml
    - name: controllers
      role: host
      files:
        - artifacts/deploy/{clusterrole,clusterrolebinding,controller-manager}.yaml
        - artifacts/deploy/karmada-{controller-manager,scheduler,scheduler-estimator,descheduler}.yaml
      keep: [--feature-gates]
      optInFlags: [--feature-gates]
    - name: agent
      role: member
      files: [artifacts/agent/*.yaml]
      keep: [--feature-gates]
