{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hsm.metadata" (list $ "agent" "agent") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "hsm.agentSelector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: grpc }]
      from:
        - podSelector:
            matchLabels:
              {{- include "hsm.operatorSelector" $ | nindent 14 }}
    {{- if $.Values.metrics.enabled }}
    - ports: [{ port: health }]
      {{- include "hsm.unlessEmpty" (dict "from" .metricsFrom) | indent 6 }}
    {{- end }}
  {{- include "hsm.unlessEmpty" (dict "egress" .agentEgress) | indent 2 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hsm.metadata" (list $ "controller-manager" "manager") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "hsm.operatorSelector" $ | nindent 6 }}
  policyTypes: [Ingress]
  # A kubelet's probes need no rule.
  ingress:
    {{- if $.Values.api.enabled }}
    - ports: [{ port: api-tls }]
      {{- include "hsm.unlessEmpty" (dict "from" .apiFrom) | indent 6 }}
    {{- end }}
    {{- if $.Values.metrics.enabled }}
    # Both ports serve the metrics.
    - ports: [{ port: metrics }, { port: health }]
      {{- include "hsm.unlessEmpty" (dict "from" .metricsFrom) | indent 6 }}
    {{- end }}
{{- end }}
{{- end }}
