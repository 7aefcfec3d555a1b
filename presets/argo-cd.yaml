apiVersion: fleetstep/v1
kind: Product
metadata:
  name: argo-cd
spec:
  source: { github: argoproj/argo-cd }
  namespace: argocd
  files: [manifests/install.yaml]
  images: [quay.io/argoproj/argocd]
  # 2.14 is the last minor of major 2, so a source without it must not lead from 2.13 to 3.0.
  stops: ['>=2.14.0']
