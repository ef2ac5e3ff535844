{{- $fullname := include "hsm.fullname" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "hsm.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hsm.labels" . | nindent 4 }}
  {{- include "hsm.unlessEmpty" (dict "annotations" .Values.serviceAccount.annotations) | indent 2 }}
{{- end }}
{{- if .Values.rbac.create }}
{{- range $path, $_ := .Files.Glob "files/rbac/*.yaml" }}
{{- range $.Files.Get $path | splitList "\n---\n" }}
{{- $renamed := . | replace "name: hsm-secrets-operator" (printf "name: %s" $fullname) }}
{{- $object := $renamed | replace "namespace: hsm-secrets-operator-system" (printf "namespace: %q" $.Release.Namespace) | fromYaml }}
---
{{ merge $object (dict "metadata" (dict "labels" (include "hsm.labels" $ | fromYaml))) | toYaml }}
{{- end }}
{{- end }}
{{- range $role, $kind := dict "manager" "ClusterRole" "leader-election" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $fullname }}-{{ $role }}-rolebinding
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "hsm.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $fullname }}-{{ $role }}-role
subjects:
  - kind: ServiceAccount
    name: {{ include "hsm.serviceAccountName" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
