# kubectl hsm create orders/tls --from-file tls.crt=tls.crt --from-file tls.key=tls.key --from-file ca.crt=ca.crt
apiVersion: hsm.j5t.io/v1alpha1
kind: HSMSecret
metadata:
  name: tls
  namespace: orders
spec:
  parentRef:
    name: hsm-secrets-operator-controller-manager
  path: orders/tls
  secretType: kubernetes.io/tls
  keys:
    - key: tls.crt
    - key: tls.key
  configMaps:
    - { name: trust, key: ca.crt }
