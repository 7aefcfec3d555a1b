{{- if .Values.serviceMonitor.enabled }}
{{- $name := include "fleetstep.name" . }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ include "fleetstep.labels" . | fromYaml | merge (deepCopy .Values.serviceMonitor.labels) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "fleetstep.selector" . | nindent 6 }}
      app.kubernetes.io/component: hub
  endpoints:
    - port: api
      interval: 1m
      scrapeTimeout: 30s
      authorization:
        credentials: { name: {{ .Values.serviceMonitor.tokenSecretName | quote }}, key: token }
      {{- if .Values.tls.enabled }}
      scheme: https
      {{- $ca := dict "secret" (dict "name" (include "fleetstep.tlsSecret" .) "key" "tls.crt") }}
      tlsConfig: {{ .Values.serviceMonitor.tlsConfig | default (dict "ca" $ca "serverName" (printf "%s.%s.svc" $name .Release.Namespace)) | toJson }}
      {{- end }}
{{- end }}
