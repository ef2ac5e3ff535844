apiVersion: v1
kind: Namespace
metadata:
  name: hsm-secrets-operator-system
  labels:
    # For the agent's pcscd sidecar. Every other container meets the restricted profile.
    pod-security.kubernetes.io/enforce: privileged
