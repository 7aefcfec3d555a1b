apiVersion: fleetstep/v1
kind: Product
metadata:
  name: openshift
spec:
  openshift: {}
  versions:
    graph: https://api.openshift.com/api/upgrades_info/v1/graph
