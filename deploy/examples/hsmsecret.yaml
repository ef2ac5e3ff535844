# kubectl hsm create orders/database --from-literal username=orders --generate password
apiVersion: hsm.j5t.io/v1alpha1
kind: HSMSecret
metadata:
  name: database
  namespace: orders
spec:
  parentRef:
    name: hsm-secrets-operator-controller-manager
  path: orders/database
