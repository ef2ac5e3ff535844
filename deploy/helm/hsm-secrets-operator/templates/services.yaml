{{- if .Values.api.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "hsm.metadata" (list . "api" "api") | nindent 2 }}
spec:
  selector:
    {{- include "hsm.operatorSelector" . | nindent 4 }}
  ports:
    # Answers only through a port-forward.
    - { name: api, port: {{ .Values.api.port }}, targetPort: api }
    - { name: https, port: {{ .Values.api.tlsPort }}, targetPort: api-tls }
{{- end }}
{{- if .Values.metrics.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "hsm.metadata" (list . "metrics-service" "metrics" (dict "labels" (dict "control-plane" "controller-manager"))) | nindent 2 }}
spec:
  selector:
    {{- include "hsm.operatorSelector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 8080, targetPort: metrics }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "hsm.metadata" (list . "agent-metrics" "metrics") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "hsm.agentSelector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 8093, targetPort: health }
{{- end }}
