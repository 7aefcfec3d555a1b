{{- if and .Values.tls.enabled (not .Values.tls.secretName) }}
{{- $name := include "fleetstep.name" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "fleetstep.tlsSecret" .)).data }}
{{- if not $data }}
{{- $names := list "localhost" $name (printf "%s.%s" $name .Release.Namespace) (printf "%s.%s.svc" $name .Release.Namespace) }}
{{- $made := genSelfSignedCert $name (list "127.0.0.1") $names 3650 }}
{{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "fleetstep.tlsSecret" . }}
  labels:
    {{- include "fleetstep.labels" . | nindent 4 }}
data: {{ toJson $data }}
{{- end }}
