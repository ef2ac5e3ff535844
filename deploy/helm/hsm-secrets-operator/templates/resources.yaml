{{- /* Takes the root, a kind, an entry of the values, and fields to add to its spec. */}}
{{- define "hsm.resource" }}
{{- $root := index . 0 }}
{{- $entry := index . 2 }}
---
apiVersion: hsm.j5t.io/v1alpha1
kind: {{ index . 1 }}
metadata:
  name: {{ $entry.name | quote }}
  namespace: {{ $entry.namespace | default $root.Release.Namespace | quote }}
  labels:
    {{- include "hsm.labels" $root | nindent 4 }}
    app.kubernetes.io/component: {{ index . 1 | lower }}
  annotations:
    helm.sh/resource-policy: keep
{{- /* As YAML, a template's last newlines would be trimmed with the document's. */}}
spec: {{ merge (omit $entry "name" "namespace") (index . 3) | toJson }}
{{- end }}

{{- if .Values.hsmdevice.enabled }}
{{- range .Values.hsmdevice.devices }}
{{- include "hsm.resource" (list $ "HSMDevice" . dict) }}
{{- end }}
{{- end }}

{{- if .Values.hsmsecret.enabled }}
{{- $parentRef := dict "name" (include "hsm.operatorName" .) "namespace" .Release.Namespace }}
{{- range .Values.hsmsecret.secrets }}
{{- include "hsm.resource" (list $ "HSMSecret" . (dict "parentRef" $parentRef)) }}
{{- end }}
{{- end }}
