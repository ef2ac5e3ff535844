# What the operator may do. The chart renames these roles and binds them to its ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-operator-manager-role
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsecrets, clusterhsmsecrets, hsmpushsecrets, hsmdevices, hsmpools]
    verbs: [get, list, watch]
  - apiGroups: [hsm.j5t.io]
    resources:
      [hsmsecrets/status, clusterhsmsecrets/status, hsmpushsecrets/status, hsmdevices/status, hsmpools/status]
    verbs: [patch, update]
  # A ClusterHSMSecret's children, and finalizers.
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsecrets]
    verbs: [create, update, patch, delete]
  - apiGroups: [hsm.j5t.io]
    resources: [hsmpushsecrets]
    verbs: [patch]
  # Strict clusters let only those who may delete an object change its owner.
  - apiGroups: [hsm.j5t.io]
    resources: [hsmpools]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [""]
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
  # Its certificates, and its record of tokens and PIN attempts.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [update]
