{{/* Names and selectors equal the predecessor's, since a Deployment's selector cannot change in an upgrade. */}}
{{- define "hsm.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "hsm.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name }}
{{- $derived := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $derived | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "hsm.operatorName" -}}
{{ include "hsm.fullname" . }}-controller-manager
{{- end }}

{{- define "hsm.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default (ternary (include "hsm.fullname" .) "default" .Values.serviceAccount.create) }}
{{- end }}

{{- define "hsm.releaseSelector" -}}
app.kubernetes.io/name: {{ include "hsm.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hsm.operatorSelector" -}}
{{ include "hsm.releaseSelector" . }}
control-plane: controller-manager
{{- end }}

{{- define "hsm.agentSelector" -}}
{{ include "hsm.releaseSelector" . }}
app.kubernetes.io/component: agent
{{- end }}

{{- define "hsm.labels" -}}
{{ include "hsm.releaseSelector" . }}
app.kubernetes.io/part-of: hsm-secrets-operator
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the root, a name's suffix and a component; optionally, values with a namespace and more labels. */}}
{{- define "hsm.metadata" -}}
{{- $root := index . 0 }}
{{- $placement := ternary (last .) dict (eq (len .) 4) -}}
name: {{ include "hsm.fullname" $root }}-{{ index . 1 }}
namespace: {{ $placement.namespace | default $root.Release.Namespace | quote }}
labels:
  {{- $labels := merge (dict "app.kubernetes.io/component" (index . 2)) (include "hsm.labels" $root | fromYaml) }}
  {{- merge dict ($placement.labels | default dict) $labels | toYaml | nindent 2 }}
{{- end }}

{{/* Takes the root and an image's values. */}}
{{- define "hsm.image" -}}
{{- $image := index . 1 -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default (index . 0).Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* Takes a dictionary, and prints its entries that are not empty. */}}
{{- define "hsm.unlessEmpty" -}}
{{- range $key, $value := . }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "hsm.logLevel" -}}
{{ ternary "debug" "info" .Values.config.verboseLogging }}
{{- end }}

{{- define "hsm.caSecret" -}}
{{ .Values.agentTls.caSecretName | default (printf "%s-ca" (include "hsm.fullname" .)) }}
{{- end }}

{{- define "hsm.serverSecret" -}}
{{ .Values.agentTls.serverSecretName | default (printf "%s-agent-tls" (include "hsm.fullname" .)) }}
{{- end }}

{{- define "hsm.clientSecret" -}}
{{ .Values.agentTls.clientSecretName | default (printf "%s-operator-tls" (include "hsm.fullname" .)) }}
{{- end }}

{{- define "hsm.agentNodeSelector" -}}
{{ .Values.agent.nodeSelector | default (dict "hsm.j5t.io/enabled" "true") | toYaml }}
{{- end }}

{{/* Turns labels in YAML into key=value,key=value. */}}
{{- define "hsm.labelList" -}}
{{- $pairs := list }}
{{- range $key, $value := fromYaml . }}
{{- $pairs = append $pairs (printf "%s=%s" $key $value) }}
{{- end }}
{{- join "," $pairs }}
{{- end }}

{{/* Turns a duration such as 1h30m into seconds. */}}
{{- define "hsm.seconds" -}}
{{- $start := toDate "2006-01-02" "2000-01-01" }}
{{- sub (mustDateModify . $start | unixEpoch) (unixEpoch $start) }}
{{- end }}

{{/* Takes the readiness path. */}}
{{- define "hsm.probes" -}}
startupProbe:
  httpGet: { path: /healthz, port: health }
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: { path: /healthz, port: health }
  periodSeconds: 20
  timeoutSeconds: 10
readinessProbe:
  httpGet: { path: {{ . }}, port: health }
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}
