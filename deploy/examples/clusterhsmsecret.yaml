# kubectl hsm create registry --from-literal username=robot --from-file password=token.txt
# kubectl label namespace orders example.com/registry=true
apiVersion: hsm.j5t.io/v1alpha1
kind: ClusterHSMSecret
metadata:
  name: registry
spec:
  namespaceSelector:
    matchLabels:
      example.com/registry: "true"
  hsmSecretSpec:
    parentRef:
      name: hsm-secrets-operator-controller-manager
    path: registry
    secretType: kubernetes.io/dockerconfigjson
    template:
      .dockerconfigjson: '{"auths": {"registry.example.com": {"auth": "{{ username ":" password | base64 }}"}}}'
