{{- $manager := .Values.controllerManager }}
{{- $selector := include "hsm.operatorSelector" . | fromYaml }}
{{- $settings := dict
  "OPERATOR_NAME" (include "hsm.operatorName" .)
  "HSM_FULLNAME" (include "hsm.fullname" .)
  "HSM_DEVICE_NAMESPACES" (join "," .Values.deviceNamespaces)
  "HSM_AGENT_SELECTOR" (include "hsm.agentSelector" . | include "hsm.labelList")
  "HSM_CONCURRENCY" $manager.concurrency
  "HSM_LEADER_ELECTION" .Values.leaderElection.enabled
  "HSM_HEALTH_PORT" .Values.health.port
  "HSM_API_ENABLED" .Values.api.enabled
  "HSM_API_PORT" .Values.api.port
  "HSM_API_TLS_PORT" .Values.api.tlsPort
  "HSM_TLS_ISSUER" (ternary "external" "operator" .Values.agentTls.certManager.enabled)
  "HSM_TLS_CA_SECRET" (include "hsm.caSecret" .)
  "HSM_TLS_SERVER_SECRET" (include "hsm.serverSecret" .)
  "HSM_TLS_CLIENT_SECRET" (include "hsm.clientSecret" .)
  "HSM_TLS_VALIDITY_SECONDS" (include "hsm.seconds" .Values.agentTls.leafValidity)
  "HSM_TLS_RENEW_BEFORE_SECONDS" (include "hsm.seconds" .Values.agentTls.renewBefore)
  "HSM_LOG_LEVEL" (include "hsm.logLevel" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hsm.metadata" (list . "controller-manager" "manager" (dict "labels" $selector)) | nindent 2 }}
spec:
  replicas: {{ $manager.replicas }}
  {{- if not .Values.leaderElection.enabled }}
  # Without a Lease, the old pod is told to stop before the new one starts.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge dict $selector (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- include "hsm.unlessEmpty" (dict "annotations" .Values.podAnnotations) | indent 6 }}
    spec:
      serviceAccountName: {{ include "hsm.serviceAccountName" . | quote }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml $manager.podSecurityContext | nindent 8 }}
      {{- include "hsm.unlessEmpty" (dict "imagePullSecrets" .Values.imagePullSecrets "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" .Values.affinity "priorityClassName" $manager.priorityClassName) | indent 6 }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- toYaml $selector | nindent 20 }}
      {{- end }}
      containers:
        - name: manager
          {{- include "hsm.image" (list . .Values.image) | nindent 10 }}
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            {{- range $name, $value := $settings }}
            {{- if ne (toString $value) "" }}
            - name: {{ $name }}
              value: {{ $value | quote }}
            {{- end }}
            {{- end }}
          ports:
            - { name: health, containerPort: {{ .Values.health.port }} }
            - { name: metrics, containerPort: 8080 }
            {{- if .Values.api.enabled }}
            - { name: api, containerPort: {{ .Values.api.port }} }
            - { name: api-tls, containerPort: {{ .Values.api.tlsPort }} }
            {{- end }}
          {{- include "hsm.probes" "/readyz" | nindent 10 }}
          resources:
            {{- toYaml $manager.resources | nindent 12 }}
          securityContext:
            {{- toYaml $manager.securityContext | nindent 12 }}
{{- if and .Values.podDisruptionBudget.enabled (gt (int $manager.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "hsm.metadata" (list . "controller-manager" "manager") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
