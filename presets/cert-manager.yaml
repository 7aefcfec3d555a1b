apiVersion: fleetstep/v1
kind: Product
metadata:
  name: cert-manager
spec:
  source: { chart: https://charts.jetstack.io/cert-manager }
  namespace: cert-manager
  oldest: v1.0.0
  images: ['*/cert-manager-controller', '*/cert-manager-webhook', '*/cert-manager-cainjector']
  helm:
    release: cert-manager
    # The project renders the cert-manager.yaml of its releases with these.
    manifestValues: { installCRDs: true, creator: static, startupapicheck: { enabled: false } }
