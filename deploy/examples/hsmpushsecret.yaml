# Saves a CA that cert-manager keeps in the Secret root-ca. It needs a write grant and the Secret's opt-in:
# kubectl hsm grant orders/root-ca --to orders --write
# kubectl annotate secret root-ca -n orders hsm.j5t.io/allow-push=true
apiVersion: hsm.j5t.io/v1alpha1
kind: HSMPushSecret
metadata:
  name: root-ca
  namespace: orders
spec:
  parentRef:
    name: hsm-secrets-operator-controller-manager
  secretName: root-ca
  path: orders/root-ca
  keys:
    - key: tls.crt
    - key: tls.key
