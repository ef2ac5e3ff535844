# What the operator may do. The chart renames these roles and binds them to its ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-operator-manager-role
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsecrets, hsmpools]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [hsm.j5t.io]
    resources: [clusterhsmsecrets, hsmpushsecrets, hsmdevices]
    verbs: [get, list, watch, patch]
  - apiGroups: [hsm.j5t.io]
    resources:
      [hsmsecrets/status, clusterhsmsecrets/status, hsmpushsecrets/status, hsmdevices/status, hsmpools/status]
    verbs: [update, patch]
  # Needed to set an owner reference that blocks deletion, where admission checks for it.
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsecrets/finalizers, clusterhsmsecrets/finalizers, hsmdevices/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # For an HSMSecret's `restart`.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, patch]
  # The REST API asks Kubernetes who its caller is, and what they may do.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hsm-secrets-operator-leader-election-role
  namespace: hsm-secrets-operator-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # Agents are found as pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
