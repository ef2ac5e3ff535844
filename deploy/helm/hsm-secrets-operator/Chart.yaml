apiVersion: v2
name: hsm-secrets-operator
description: Keeps Kubernetes Secrets in step with secrets stored on USB HSMs and other PKCS#11 tokens
type: application
version: 0.2.0
appVersion: 0.2.0
# pcscd runs as a native sidecar.
kubeVersion: ">=1.30.0-0"
keywords: [secrets, hsm, pkcs11, pico-hsm, nitrokey]
