{{- with .Values.metrics }}
{{- if and .enabled .serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "hsm.metadata" (list $ "metrics" "metrics" .serviceMonitor) | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: [{{ $.Release.Namespace | quote }}]
  selector:
    matchLabels:
      {{- include "hsm.releaseSelector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
{{- end }}
{{- if and .enabled .prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "hsm.metadata" (list $ "alerts" "metrics" .prometheusRule) | nindent 2 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if and .enabled .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hsm.metadata" (list $ "dashboard" "metrics" .dashboard) | nindent 2 }}
data:
  hsm-secrets-operator.json: {{ $.Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
{{- end }}
