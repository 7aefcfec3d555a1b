{{/* Short enough for a StatefulSet's pods and their labels. */}}
{{- define "fleetstep.name" -}}
{{- ternary .Release.Name (printf "%s-fleetstep" .Release.Name) (contains "fleetstep" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "fleetstep.tlsSecret" -}}
{{- .Values.tls.secretName | default (printf "%s-tls" (include "fleetstep.name" .)) -}}
{{- end -}}

{{- define "fleetstep.selector" -}}
app.kubernetes.io/name: fleetstep
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "fleetstep.labels" -}}
{{ include "fleetstep.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes the root and the user's id. OpenShift assigns ids from the namespace's range, and rejects others. */}}
{{- define "fleetstep.podSecurity" -}}
{{- $root := index . 0 -}}
{{- $id := index . 1 -}}
{{- $setting := toString $root.Values.fixedUserIds -}}
{{- $isOpenShift := $root.Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- if or (eq $setting "true") (and (ne $setting "false") (not $isOpenShift)) }}
  runAsUser: {{ $id }}
  runAsGroup: {{ $id }}
  fsGroup: {{ $id }}
  {{- end }}
  seccompProfile: { type: RuntimeDefault }
{{- end -}}

{{- define "fleetstep.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{/* Takes the root, the variable's name and the Secret's key. */}}
{{- define "fleetstep.secretEnv" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: { name: {{ (index . 0).Values.secretName | quote }}, key: {{ index . 2 }} }
{{- end -}}
