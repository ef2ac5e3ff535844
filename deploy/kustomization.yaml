# kubectl apply --server-side -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/clusterhsmsecrets.yaml
  - crds/hsmdevices.yaml
  - crds/hsmpools.yaml
  - crds/hsmpushsecrets.yaml
  - crds/hsmsecrets.yaml
  - manifests/namespace.yaml
  - manifests/operator.yaml
