apiVersion: fleetstep/v1
kind: Product
metadata:
  name: gateway-api
spec:
  source: { github: kubernetes-sigs/gateway-api }
  # A stray tag: 0.8 was followed by 1.0.
  skip: [v0.15.25]
  # Each CRD stays in the channel that it is in. The kustomizations are not used: some omit a CRD.
  files: ['config/crd/{{channel}}/*.yaml']
  defaults:
    channel: standard
  version:
    annotation: gateway.networking.k8s.io/bundle-version
