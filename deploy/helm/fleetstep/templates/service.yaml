apiVersion: v1
kind: Service
metadata:
  name: {{ include "fleetstep.name" . }}
  labels:
    {{- include "fleetstep.labels" . | nindent 4 }}
    app.kubernetes.io/component: hub
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "fleetstep.selector" . | nindent 4 }}
    app.kubernetes.io/component: hub
  ports:
    - name: api
      port: {{ .Values.service.port }}
      targetPort: http
      appProtocol: {{ ternary "https" "http" .Values.tls.enabled }}
