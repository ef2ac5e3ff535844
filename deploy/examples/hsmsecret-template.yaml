# A connection string from the stored username and password, and a host from a ConfigMap.
# Workloads that use the Secret are restarted when any of them changes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: database-address
  namespace: orders
data:
  host: postgres.orders.svc
---
apiVersion: hsm.j5t.io/v1alpha1
kind: HSMSecret
metadata:
  name: database-url
  namespace: orders
spec:
  parentRef:
    name: hsm-secrets-operator-controller-manager
  path: orders/database
  template:
    DATABASE_URL: "postgres://{{ username | urlescape }}:{{ password | urlescape }}@{{ host }}/orders"
  templateValues:
    - name: host
      configMapKeyRef: { name: database-address, key: host }
  restart:
    auto: true
