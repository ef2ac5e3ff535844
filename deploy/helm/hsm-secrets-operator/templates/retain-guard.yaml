{{- $name := printf "%s-retain-guard" (include "hsm.fullname" .) }}
# After a switch to deletionPolicy Retain, garbage collection would still take the Secret until the
# operator has removed its owner reference. Only the API server can hold back a deletion for that long.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "hsm.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [hsm.j5t.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [hsmsecrets, clusterhsmsecrets]
  matchConditions:
    - name: retains
      expression: oldObject.spec.?hsmSecretSpec.orValue(oldObject.spec).deletionPolicy == 'Retain'
    - name: edited
      expression: oldObject.metadata.generation > 1
    - name: claimed
      expression: "!oldObject.status.?conditions.orValue([]).exists(c, c.reason == 'Unclaimed')"
    - name: cascading
      expression: request.options.?propagationPolicy.orValue('') != 'Orphan'
  validations:
    - expression: >-
        oldObject.status.?retained.orValue(false) ||
        (namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp))
      message: >-
        deletionPolicy Retain is not in force yet, so the Secret would be deleted too.
        Try again once status.retained is true, or delete with --cascade=orphan.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "hsm.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
