{{- if .Values.valkey.enabled }}
{{- $name := printf "%s-valkey" (include "fleetstep.name" .) }}
{{- $selector := include "fleetstep.selector" . | fromYaml | merge (dict "app.kubernetes.io/component" "valkey") }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels:
    {{- include "fleetstep.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $selector }}
    spec:
      {{- include "fleetstep.podSecurity" (list $ 999) | nindent 6 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.valkey.nodeSelector }}
      tolerations: {{ toJson .Values.valkey.tolerations }}
      containers:
        - name: valkey
          image: {{ .Values.valkey.image | quote }}
          command: [valkey-server]
          args:
            [
              --dir, /data,
              --port, '6379',
              --requirepass, $(REDISCLI_AUTH),
              --appendonly, 'yes',
              --appendfsync, always,
              --save, '',
              --maxmemory, {{ .Values.valkey.maxmemory | quote }},
              --maxmemory-policy, noeviction,
            ]
          env:
            {{- include "fleetstep.secretEnv" (list . "REDISCLI_AUTH" "valkey-password") | nindent 12 }}
          ports:
            - { name: valkey, containerPort: 6379 }
          livenessProbe:
            tcpSocket: { port: valkey }
          readinessProbe:
            exec: { command: [sh, -c, 'valkey-cli ping | grep -q PONG'] }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.valkey.resources }}
          {{- include "fleetstep.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.valkey.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.valkey.storage | quote }} }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "fleetstep.labels" . | nindent 4 }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - { name: valkey, port: 6379 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "fleetstep.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{ toJson $selector }}
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "fleetstep.selector" . | nindent 14 }}
      ports:
        - port: 6379
{{- end }}
