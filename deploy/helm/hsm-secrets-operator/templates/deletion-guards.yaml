{{- $retain := printf "%s-retain-guard" (include "hsm.fullname" .) }}
{{- $orphan := printf "%s-orphan-guard" (include "hsm.fullname" .) }}
# After a switch to deletionPolicy Retain, garbage collection would still take the Secret until the
# operator has removed its owner reference. Only the API server can hold back a deletion for that long.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $retain }}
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
    - name: cascading
      expression: request.options.?propagationPolicy.orValue('') != 'Orphan'
  validations:
    # Two edits that status has not seen may have been to Delete and back.
    - expression: >-
        (oldObject.status.?retained.orValue(false) && oldObject.status.conditions.exists(
        c, c.?observedGeneration.orValue(0) + 1 >= oldObject.metadata.generation)) ||
        (namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp))
      message: >-
        deletionPolicy Retain is not in force yet, so the Secret would be deleted too.
        Try again once the operator has set status.retained, or delete with --cascade=orphan.
---
# The finalizer "orphan" is the only trace of --cascade=orphan, and garbage collection removes it at once.
# This keeps it until the operator has seen it and released its own. Garbage collection then tries again.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $orphan }}
  labels:
    {{- include "hsm.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [hsm.j5t.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [hsmsecrets, hsmpushsecrets]
  matchConditions:
    - name: orphaning
      expression: has(oldObject.metadata.deletionTimestamp) && 'orphan' in oldObject.metadata.?finalizers.orValue([])
  validations:
    - expression: >-
        'orphan' in object.metadata.?finalizers.orValue([]) ||
        !('hsmsecret.hsm.j5t.io/finalizer' in object.metadata.?finalizers.orValue([]))
      message: The operator has yet to see that this deletion orphans, and would delete the data.
{{- range $name := list $retain $orphan }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "hsm.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
