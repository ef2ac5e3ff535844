{{- /*
Helm installs crds/ once and never upgrades or deletes it. CRDs as templates would upgrade, but then a
first install could not create an HSMDevice, and an upgrade from the predecessor would be refused.
*/}}
{{- define "hsm.crdHook" -}}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if and .Values.crds.install .Values.rbac.create }}
{{- $name := printf "%s-crds" (include "hsm.fullname" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "hsm.metadata" (list . "crds" "crds") | nindent 2 }}
  {{- include "hsm.crdHook" -1 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "hsm.crdHook" -1 | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create, patch]
    resourceNames:
      {{- range list "hsmsecrets" "clusterhsmsecrets" "hsmpushsecrets" "hsmdevices" "hsmpools" }}
      - {{ . }}.hsm.j5t.io
      {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  {{- include "hsm.crdHook" -1 | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "hsm.metadata" (list . "crds" "crds") | nindent 2 }}
  {{- include "hsm.crdHook" 0 | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    {{- if or .Values.podLabels .Values.podAnnotations }}
    metadata:
      {{- include "hsm.unlessEmpty" (dict "labels" .Values.podLabels "annotations" .Values.podAnnotations) | indent 6 }}
    {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      securityContext:
        {{- toYaml .Values.controllerManager.podSecurityContext | nindent 8 }}
      {{- include "hsm.unlessEmpty" (dict "imagePullSecrets" .Values.imagePullSecrets "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" .Values.affinity) | indent 6 }}
      containers:
        - name: apply
          {{- include "hsm.image" (list . .Values.image) | nindent 10 }}
          command: [node, /app/apply-crds.ts]
          env:
            - { name: NODE_EXTRA_CA_CERTS, value: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt }
          resources:
            {{- toYaml .Values.controllerManager.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.controllerManager.securityContext | nindent 12 }}
{{- end }}
