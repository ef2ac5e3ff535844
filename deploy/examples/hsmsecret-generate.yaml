# Needs a write grant: kubectl hsm grant orders/session --to orders --write
apiVersion: hsm.j5t.io/v1alpha1
kind: HSMSecret
metadata:
  name: session
  namespace: orders
spec:
  parentRef:
    name: hsm-secrets-operator-controller-manager
  path: orders/session
  generate:
    - key: signing-key
      length: 64
      alphabet: "0123456789abcdef"
