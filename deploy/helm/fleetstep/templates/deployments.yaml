{{- $name := include "fleetstep.name" . }}
{{- range $component := list "hub" "worker" }}
{{- $own := get $.Values $component }}
{{- $isHub := eq $component "hub" }}
{{- $hasTls := and $isHub $.Values.tls.enabled }}
{{- $scheme := ternary "HTTPS" "HTTP" $hasTls }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $component }}
  labels:
    {{- include "fleetstep.labels" $ | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{- include "fleetstep.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "fleetstep.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      annotations: {{ toJson $own.podAnnotations }}
    spec:
      {{- include "fleetstep.podSecurity" (list $ 1000) | nindent 6 }}
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fleetstep.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $component }}
      containers:
        - name: {{ $component }}
          image: {{ printf "%s:%v" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - {{ $component }}
            - --host=0.0.0.0
            - --port=7440
            {{- if $isHub }}
            - --no-worker
            - --data=/tmp/fleetstep
            {{- if $hasTls }}
            - --tls-cert=/etc/fleetstep/tls/tls.crt
            - --tls-key=/etc/fleetstep/tls/tls.key
            {{- else }}
            - --insecure-http
            {{- end }}
            {{- end }}
          env:
            {{- include "fleetstep.secretEnv" (list $ "FLEETSTEP_KEY" "key") | nindent 12 }}
            {{- if $isHub }}
            {{- include "fleetstep.secretEnv" (list $ "FLEETSTEP_ADMIN_TOKEN" "admin-token") | nindent 12 }}
            {{- end }}
            {{- if $.Values.valkey.enabled }}
            {{- include "fleetstep.secretEnv" (list $ "VALKEY_PASSWORD" "valkey-password") | nindent 12 }}
            - name: FLEETSTEP_REDIS
              value: redis://:$(VALKEY_PASSWORD)@{{ $name }}-valkey:6379
            {{- else }}
            {{- include "fleetstep.secretEnv" (list $ "FLEETSTEP_REDIS" "redis-url") | nindent 12 }}
            {{- end }}
            {{- with $.Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: http, containerPort: 7440 }
          startupProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            failureThreshold: 60
          # Patient, since parsing a release at the size limit holds the process up.
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            timeoutSeconds: 10
            periodSeconds: 20
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          {{- include "fleetstep.containerSecurity" $ | nindent 10 }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if $hasTls }}
            - { name: tls, mountPath: /etc/fleetstep/tls, readOnly: true }
            {{- end }}
            {{- with $.Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- if $hasTls }}
        - name: tls
          secret: { secretName: {{ include "fleetstep.tlsSecret" $ | quote }} }
        {{- end }}
        {{- with $.Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $component }}
  labels:
    {{- include "fleetstep.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fleetstep.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
{{- end }}
