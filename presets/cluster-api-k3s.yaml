apiVersion: fleetstep/v1
kind: Product
metadata:
  name: cluster-api-k3s
spec:
  source: { clusterctl: https://github.com/k3s-io/cluster-api-k3s/releases }
  parts:
    - { name: bootstrap, provider: bootstrap-k3s }
    - { name: control-plane, provider: control-plane-k3s }
