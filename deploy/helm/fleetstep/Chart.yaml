apiVersion: v2
name: fleetstep
description: Upgrades software across a fleet of Kubernetes clusters, one minor at a time, CRDs first.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.27.0-0'
