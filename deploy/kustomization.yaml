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
# A GitOps tool must not take these along: with the CRDs go the Secrets, and with the namespace the PINs.
patches:
  - target: { kind: CustomResourceDefinition|Namespace }
    patch: |
      kind: any
      metadata:
        name: any
        annotations:
          argocd.argoproj.io/sync-options: Prune=false,Delete=false
          kustomize.toolkit.fluxcd.io/prune: disabled
