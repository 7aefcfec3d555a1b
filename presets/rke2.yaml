apiVersion: fleetstep/v1
kind: Product
metadata:
  name: rke2
spec:
  version: kubelet
  versions:
    channel: https://update.rke2.io/v1-release/channels
  stops:
    # etcd 3.6 (from 1.33.11) is safe only from etcd 3.5.26, which 1.33.8 to 1.33.10 ship.
    - '>=1.33.8 <1.33.11'
    # etcd 3.7 (from 1.37.0) is safe only from etcd 3.6.11 or later.
    - '>=1.36.2'
  # The channel server lists only the last patch of 1.33, which is past the first stop.
  extraVersions: [v1.33.10+rke2r3]
  hopTimeout: 15m
  nodes:
    - file: rke2-access.yaml
      always: true
      # The hub cordons and drains, so the Jobs need no permissions in the cluster.
      text: |
        apiVersion: v1
        kind: Namespace
        metadata:
          name: system-upgrade
          labels:
            pod-security.kubernetes.io/enforce: privileged
        ---
        apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: system-upgrade
          namespace: system-upgrade
    - file: rke2-plans.yaml
      text: |
        apiVersion: upgrade.cattle.io/v1
        kind: Plan
        metadata:
          name: rke2-server
          namespace: system-upgrade
        spec:
          concurrency: 1
          nodeSelector:
            matchExpressions:
              - { key: node-role.kubernetes.io/control-plane, operator: Exists }
          serviceAccountName: system-upgrade
          tolerations: [{ operator: Exists }]
          cordon: true
          upgrade:
            image: rancher/rke2-upgrade
        ---
        # Also selects the nodes that run only etcd. They count as servers, and so go before any agent.
        apiVersion: upgrade.cattle.io/v1
        kind: Plan
        metadata:
          name: rke2-agent
          namespace: system-upgrade
        spec:
          concurrency: 1
          nodeSelector:
            matchExpressions:
              - { key: node-role.kubernetes.io/control-plane, operator: DoesNotExist }
              - { key: kubernetes.io/os, operator: NotIn, values: [windows] }
          serviceAccountName: system-upgrade
          tolerations: [{ operator: Exists }]
          drain:
            skipWaitForDeleteTimeout: 60
          upgrade:
            image: rancher/rke2-upgrade
