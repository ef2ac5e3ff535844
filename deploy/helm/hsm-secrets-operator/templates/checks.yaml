{{- /* What the schema cannot say, since it takes several values. Each fails before anything is created. */}}
{{- with .Values }}

{{- if and (gt (int .controllerManager.replicas) 1) (not .leaderElection.enabled) }}
{{- fail "controllerManager.replicas above 1 needs leaderElection.enabled" }}
{{- end }}

{{- if ge (include "hsm.seconds" .agentTls.renewBefore | int) (include "hsm.seconds" .agentTls.leafValidity | int) }}
{{- fail "agentTls.renewBefore must be shorter than agentTls.leafValidity" }}
{{- end }}

{{- if .api.enabled }}
{{- $ports := concat (list (int .api.port) (int .api.tlsPort)) (uniq (list (int .health.port) 8080)) }}
{{- if ne (len $ports) (len (uniq $ports)) }}
{{- fail "api.port and api.tlsPort must differ from each other, from health.port, and from 8080, which serves metrics" }}
{{- end }}
{{- end }}

{{- $secrets := list (include "hsm.caSecret" $) (include "hsm.serverSecret" $) (include "hsm.clientSecret" $) }}
{{- if ne (len (uniq $secrets)) 3 }}
{{- fail "agentTls.caSecretName, serverSecretName and clientSecretName must differ: agents mount the server's, and may hold no other key" }}
{{- end }}

{{- $service := printf "%s-%s" (include "hsm.fullname" $) (ternary "metrics-service" "api" .metrics.enabled) }}
{{- if and (or .metrics.enabled .api.enabled) (or (gt (len $service) 63) (contains "." $service)) }}
{{- fail (printf "%s cannot name a Service, which takes 63 characters and no dot, so set fullnameOverride" $service) }}
{{- end }}

{{- range ternary .hsmdevice.devices list .hsmdevice.enabled }}
{{- if and .namespace (not (has .namespace (append $.Values.deviceNamespaces $.Release.Namespace))) }}
{{- fail (printf "hsmdevice.devices: %s is in the namespace %s, so add that to deviceNamespaces" .name .namespace) }}
{{- end }}
{{- end }}

{{- end }}
