# Roles for people and programs that use `kubectl hsm`, the console or the REST API.
# `storedsecrets`, `backups`, `tokens` and `pins` are virtual: only the operator asks about them.
# Bound in an HSMDevice's namespace, a role covers every path. Bound in another, it covers what the
# device's `access` rules grant to that namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-operator-viewer
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [storedsecrets, tokens]
    verbs: [list]
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsecrets, clusterhsmsecrets, hsmpushsecrets, hsmdevices, hsmpools]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-operator-editor
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [storedsecrets]
    verbs: [list, get, create, update, delete]
  - apiGroups: [hsm.j5t.io]
    resources: [tokens]
    verbs: [list]
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsecrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [hsm.j5t.io]
    resources: [clusterhsmsecrets, hsmpushsecrets, hsmdevices, hsmpools]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-operator-admin
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [storedsecrets]
    verbs: [list, get, create, update, delete]
  - apiGroups: [hsm.j5t.io]
    resources: [backups]
    verbs: [get, create]
  - apiGroups: [hsm.j5t.io]
    resources: [tokens]
    verbs: [list, update]
  - apiGroups: [hsm.j5t.io]
    resources: [pins]
    verbs: [update]
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsecrets, clusterhsmsecrets, hsmpushsecrets, hsmdevices]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [hsm.j5t.io]
    resources: [hsmpools]
    verbs: [get, list, watch]
---
# A Role of its own: inside a ClusterRole, it would open every pod wherever that was bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hsm-secrets-operator-tunnel
  namespace: hsm-secrets-operator-system
rules:
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
# TokenReview cannot check a client certificate, so `kubectl hsm` mints a short token for this account.
# Whoever may mint one is an administrator.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hsm-secrets-operator-kubectl-hsm
  namespace: hsm-secrets-operator-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-operator-kubectl-hsm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hsm-secrets-operator-admin
subjects:
  - kind: ServiceAccount
    name: hsm-secrets-operator-kubectl-hsm
    namespace: hsm-secrets-operator-system
