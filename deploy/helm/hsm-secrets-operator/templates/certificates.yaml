{{- if .Values.agentTls.certManager.enabled }}
{{- $fullname := include "hsm.fullname" . }}
{{- $issuer := .Values.agentTls.certManager.issuerRef }}
{{- if not $issuer.name }}
{{- $issuer = dict "name" (printf "%s-ca" $fullname) "kind" "Issuer" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "hsm.metadata" (list . "self-signed" "mtls") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "hsm.metadata" (list . "ca" "mtls") | nindent 2 }}
spec:
  isCA: true
  commonName: hsm-secrets-operator
  secretName: {{ include "hsm.caSecret" . | quote }}
  duration: 87600h
  # With the same key, certificates issued before a renewal stay valid.
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  issuerRef: { name: {{ $fullname }}-self-signed, kind: Issuer }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "hsm.metadata" (list . "ca" "mtls") | nindent 2 }}
spec:
  ca: { secretName: {{ include "hsm.caSecret" . | quote }} }
{{- end }}
{{- $service := printf "%s-api.%s" $fullname .Release.Namespace }}
{{- $operatorNames := list "operator.hsm.j5t.io" (printf "%s-api" $fullname) $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service) }}
{{- range list
  (dict "name" (include "hsm.serverSecret" .) "dnsNames" (list "agent.hsm.j5t.io") "usages" (list "digital signature" "server auth"))
  (dict "name" (include "hsm.clientSecret" .) "dnsNames" $operatorNames "usages" (list "digital signature" "server auth" "client auth")) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "hsm.labels" $ | nindent 4 }}
    app.kubernetes.io/component: mtls
spec:
  secretName: {{ .name | quote }}
  commonName: {{ first .dnsNames }}
  dnsNames: {{ toJson .dnsNames }}
  usages: {{ toJson .usages }}
  duration: {{ $.Values.agentTls.leafValidity }}
  renewBefore: {{ $.Values.agentTls.renewBefore }}
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
