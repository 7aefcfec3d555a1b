apiVersion: fleetstep/v1
kind: Product
metadata:
  name: k3s
spec:
  version: kubelet
  versions:
    channel: https://update.k3s.io/v1-release/channels
  stops:
    # etcd 3.6 (from 1.33.11) is safe only from etcd 3.5.26, which 1.33.8 to 1.33.10 ship.
    - '>=1.33.8 <1.33.11'
    # etcd 3.7 (from 1.37.0) is safe only from etcd 3.6.11 or later.
    - '>=1.36.2'
  # The channel server lists only the last patch of 1.33, which is past the first stop.
  extraVersions: [v1.33.10+k3s1]
  hopTimeout: 15m
  nodes:
    - file: k3s-access.yaml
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
    - file: k3s-plans.yaml
      text: |
        apiVersion: upgrade.cattle.io/v1
        kind: Plan
        metadata:
          name: k3s-server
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
            image: rancher/k3s-upgrade
        ---
        # Also selects the nodes that run only etcd. They count as servers, and so go before any agent.
        apiVersion: upgrade.cattle.io/v1
        kind: Plan
        metadata:
          name: k3s-agent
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
            image: rancher/k3s-upgrade
  # k3s-upgrade exits if its binary was built in an earlier month than the installed one. It has had that check
  # since July 2023. The months are the release dates in the k3s release notes.
  buildMonths:
    2023-07: [v1.24.16+k3s1, v1.25.12+k3s1, v1.26.7+k3s1, v1.27.4+k3s1]
    2023-09:
      [
        v1.24.17+k3s1,
        v1.25.13+k3s1,
        v1.25.14+k3s1,
        v1.26.8+k3s1,
        v1.26.9+k3s1,
        v1.27.5+k3s1,
        v1.27.6+k3s1,
        v1.28.1+k3s1,
        v1.28.2+k3s1,
      ]
    2023-10: [v1.25.15+k3s1, v1.26.10+k3s1, v1.27.7+k3s1, v1.28.3+k3s1]
    2023-11: [v1.25.15+k3s2, v1.26.10+k3s2, v1.27.7+k3s2, v1.28.3+k3s2]
    2023-12:
      [
        v1.25.16+k3s4,
        v1.26.11+k3s2,
        v1.26.12+k3s1,
        v1.27.8+k3s2,
        v1.27.9+k3s1,
        v1.28.4+k3s2,
        v1.28.5+k3s1,
        v1.29.0+k3s1,
      ]
    2024-02:
      [
        v1.26.13+k3s2,
        v1.26.14+k3s1,
        v1.27.10+k3s2,
        v1.27.11+k3s1,
        v1.28.6+k3s2,
        v1.28.7+k3s1,
        v1.29.1+k3s2,
        v1.29.2+k3s1,
      ]
    2024-03: [v1.26.15+k3s1, v1.27.12+k3s1, v1.28.8+k3s1, v1.29.3+k3s1]
    2024-04: [v1.27.13+k3s1, v1.28.9+k3s1, v1.29.4+k3s1]
    2024-05: [v1.27.14+k3s1, v1.28.10+k3s1, v1.29.5+k3s1, v1.30.0+k3s1, v1.30.1+k3s1]
    2024-06: [v1.27.15+k3s1, v1.28.11+k3s1, v1.29.6+k3s1, v1.30.2+k3s1]
    2024-07:
      [
        v1.27.15+k3s2,
        v1.27.16+k3s1,
        v1.28.11+k3s2,
        v1.28.12+k3s1,
        v1.29.6+k3s2,
        v1.29.7+k3s1,
        v1.30.2+k3s2,
        v1.30.3+k3s1,
      ]
    2024-08: [v1.28.13+k3s1, v1.29.8+k3s1, v1.30.4+k3s1]
    2024-09: [v1.28.14+k3s1, v1.29.9+k3s1, v1.30.5+k3s1, v1.31.0+k3s1, v1.31.1+k3s1]
    2024-10: [v1.28.15+k3s1, v1.29.10+k3s1, v1.30.6+k3s1, v1.31.2+k3s1]
    2024-12: [v1.29.11+k3s1, v1.29.12+k3s1, v1.30.7+k3s1, v1.30.8+k3s1, v1.31.3+k3s1, v1.31.4+k3s1]
    2025-01: [v1.29.13+k3s1, v1.30.9+k3s1, v1.31.5+k3s1, v1.32.0+k3s1, v1.32.1+k3s1]
    2025-02: [v1.29.14+k3s1, v1.30.10+k3s1, v1.31.6+k3s1, v1.32.2+k3s1]
    2025-03: [v1.29.15+k3s1, v1.30.11+k3s1, v1.31.7+k3s1, v1.32.3+k3s1]
    2025-05:
      [
        v1.30.12+k3s1,
        v1.30.13+k3s1,
        v1.31.8+k3s1,
        v1.31.9+k3s1,
        v1.32.4+k3s1,
        v1.32.5+k3s1,
        v1.33.0+k3s1,
        v1.33.1+k3s1,
      ]
    2025-06: [v1.30.14+k3s1, v1.31.10+k3s1, v1.32.6+k3s1, v1.33.2+k3s1]
    2025-07: [v1.30.14+k3s2, v1.31.11+k3s1, v1.32.7+k3s1, v1.33.3+k3s1]
    2025-08: [v1.31.12+k3s1, v1.32.8+k3s1, v1.33.4+k3s1]
    2025-09: [v1.31.13+k3s1, v1.32.9+k3s1, v1.33.5+k3s1, v1.34.1+k3s1]
    2025-11: [v1.31.14+k3s1, v1.32.10+k3s1, v1.33.6+k3s1, v1.34.2+k3s1]
    2025-12: [v1.32.11+k3s1, v1.33.7+k3s1, v1.34.3+k3s1, v1.35.0+k3s1]
    2026-02:
      [
        v1.32.11+k3s3,
        v1.32.12+k3s1,
        v1.33.7+k3s3,
        v1.33.8+k3s1,
        v1.34.3+k3s3,
        v1.34.4+k3s1,
        v1.35.0+k3s3,
        v1.35.1+k3s1,
      ]
    2026-03:
      [v1.32.13+k3s1, v1.33.9+k3s1, v1.33.10+k3s1, v1.34.5+k3s1, v1.34.6+k3s1, v1.35.2+k3s1, v1.35.3+k3s1]
    2026-04: [v1.33.11+k3s1, v1.34.7+k3s1, v1.35.4+k3s1]
    2026-05: [v1.33.12+k3s1, v1.34.8+k3s1, v1.35.5+k3s1, v1.36.0+k3s1, v1.36.1+k3s1]
    2026-06: [v1.33.13+k3s1, v1.34.9+k3s1, v1.35.6+k3s1, v1.36.2+k3s1]
    2026-08:
      [v1.33.13+k3s2, v1.34.10+k3s1, v1.34.11+k3s1, v1.35.7+k3s1, v1.35.8+k3s1, v1.36.3+k3s1, v1.36.4+k3s1]
    2026-09: [v1.34.12+k3s1, v1.35.9+k3s1, v1.36.5+k3s1, v1.37.0+k3s1, v1.37.1+k3s1]
    2026-11: [v1.34.13+k3s1, v1.35.10+k3s1, v1.36.6+k3s1, v1.37.2+k3s1]
    2026-12: [v1.35.11+k3s1, v1.35.12+k3s1, v1.36.7+k3s1, v1.36.8+k3s1, v1.37.3+k3s1, v1.37.4+k3s1]
