apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "fleetstep.name" . }}
  labels:
    {{- include "fleetstep.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
