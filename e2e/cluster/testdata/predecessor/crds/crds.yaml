---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: hsmsecrets.hsm.j5t.io }
spec:
  group: hsm.j5t.io
  scope: Namespaced
  names: { kind: HSMSecret, plural: hsmsecrets }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: hsmdevices.hsm.j5t.io }
spec:
  group: hsm.j5t.io
  scope: Namespaced
  names: { kind: HSMDevice, plural: hsmdevices }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: hsmpools.hsm.j5t.io }
spec:
  group: hsm.j5t.io
  scope: Namespaced
  names: { kind: HSMPool, plural: hsmpools }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
