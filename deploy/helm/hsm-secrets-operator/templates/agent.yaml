{{- $agent := .Values.agent }}
{{- $selector := include "hsm.agentSelector" . | fromYaml }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "hsm.metadata" (list . "agent" "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  # Two pods on a node would fight over its tokens.
  updateStrategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  template:
    metadata:
      labels:
        {{- merge dict $selector ($agent.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "kubectl.kubernetes.io/default-container" "agent") ($agent.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        {{- include "hsm.agentNodeSelector" . | nindent 8 }}
      {{- include "hsm.unlessEmpty" (dict "imagePullSecrets" .Values.imagePullSecrets "tolerations" $agent.tolerations "affinity" $agent.affinity "priorityClassName" $agent.priorityClassName) | indent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      {{- if or $agent.initContainers $agent.pcscd.enabled }}
      initContainers:
        {{- with $agent.initContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if $agent.pcscd.enabled }}
        {{- $resources := deepCopy ($agent.pcscd.resources | default dict) }}
        # A sidecar: it starts before the agent and stops after it, so a write in progress can finish.
        - name: pcscd
          restartPolicy: Always
          {{- include "hsm.image" (list . .Values.agentImage) | nindent 10 }}
          command: [supervise-pcscd]
          securityContext:
            # USB device nodes belong to root.
            runAsNonRoot: false
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if $agent.pcscd.deviceResource }}
            {{- $resources = merge $resources (dict "limits" (dict $agent.pcscd.deviceResource $agent.pcscd.deviceCount)) }}
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            {{- else }}
            # A hostPath alone gives no access in the device cgroup.
            privileged: true
            {{- end }}
          resources:
            {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            - { name: pcscd, mountPath: /run/pcscd }
            {{- if not $agent.pcscd.deviceResource }}
            - { name: usb, mountPath: /dev/bus/usb }
            {{- end }}
        {{- end }}
      {{- end }}
      containers:
        - name: agent
          {{- include "hsm.image" (list . .Values.agentImage) | nindent 10 }}
          env:
            {{- /* A server-side apply refuses a name that is there twice. */}}
            {{- $overridden := list }}
            {{- range $agent.extraEnv }}{{ $overridden = append $overridden .name }}{{ end }}
            {{- range list
              (dict "name" "NODE_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName")))
              (dict "name" "HSM_TLS_DIR" "value" "/etc/hsm/tls")
              (dict "name" "HSM_LOG_LEVEL" "value" (include "hsm.logLevel" .)) }}
            {{- if not (has .name $overridden) }}
            {{- toYaml (list .) | nindent 12 }}
            {{- end }}
            {{- end }}
            {{- with $agent.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: grpc, containerPort: 9090 }
            - { name: health, containerPort: 8093 }
          {{- include "hsm.probes" "/readyz" | nindent 10 }}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tls, mountPath: /etc/hsm/tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if $agent.pcscd.enabled }}
            - { name: pcscd, mountPath: /run/pcscd, readOnly: true }
            {{- end }}
            {{- with $agent.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tls
          secret: { secretName: {{ include "hsm.serverSecret" . | quote }}, defaultMode: 288 }
        # In memory, so that nothing a module writes reaches the node's disk.
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 16Mi }
        {{- if $agent.pcscd.enabled }}
        - name: pcscd
          emptyDir: { medium: Memory, sizeLimit: 1Mi }
        {{- if not $agent.pcscd.deviceResource }}
        - name: usb
          hostPath: { path: /dev/bus/usb, type: DirectoryOrCreate }
        {{- end }}
        {{- end }}
        {{- with $agent.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
