apiVersion: fleetstep/v1
kind: Product
metadata:
  name: cluster-api
spec:
  source: { clusterctl: https://github.com/kubernetes-sigs/cluster-api/releases }
  oldest: v1.0.0
  parts:
    - { name: core, provider: cluster-api }
    - { name: bootstrap, provider: bootstrap-kubeadm }
    - { name: control-plane, provider: control-plane-kubeadm }
