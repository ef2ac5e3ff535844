# A released chart names the released images. In a checkout, name the ones that you built.
image:
  repository: localhost/hsm-secrets-operator
  tag: "" # The chart's appVersion when empty.
  pullPolicy: IfNotPresent
agentImage:
  repository: localhost/hsm-secrets-agent
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
nameOverride: ""
fullnameOverride: ""

# HSMDevices to create: a name, optionally a namespace, and any field of the spec. Kept on uninstall.
hsmdevice:
  enabled: false
  devices:
    - name: hsm
      deviceType: PicoHSM
      # Any other smart card on the node is never sent the PIN.
      discovery:
        usb:
          - { vendorId: "20a0", productId: "4230" } # Pico HSM, Nitrokey HSM 2
          - { vendorId: "2e8a", productId: "10fd" } # Pico HSM, current firmware
          - { vendorId: "04e6", productId: "5816" } # SmartCard-HSM
      pkcs11:
        pinSecret: { name: hsm-pin, key: pin }

# HSMSecrets to create, in the same way. `parentRef` is filled in.
hsmsecret:
  enabled: false
  secrets: []

# Namespaces besides the release's own where an HSMDevice is honoured. Whoever can create an HSMDevice
# there can make agents load a library and spend PIN tries.
deviceNamespaces: []

controllerManager:
  replicas: 1
  # Reconciles that run at once.
  concurrency: 32
  resources:
    requests: { cpu: 10m, memory: 128Mi }
    limits: { memory: 512Mi }
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: { type: RuntimeDefault }
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: { drop: [ALL] }
  priorityClassName: ""

# These five are for the operator's pods and the CRD Job's. The agent's are under `agent`.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {} # When empty, replicas prefer different nodes.

agent:
  # When empty, nodes labelled hsm.j5t.io/enabled=true.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  resources:
    requests: { cpu: 10m, memory: 96Mi }
    limits: { memory: 384Mi }
  # For a vendor's PKCS#11 module and its settings.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  initContainers: []
  # The only container that touches USB.
  pcscd:
    enabled: true
    # A device plugin's resource, such as squat.ai/hsm. With one, pcscd is unprivileged and mounts nothing of the host.
    deviceResource: ""
    deviceCount: 1
    resources:
      requests: { cpu: 5m, memory: 8Mi }
      limits: { memory: 64Mi }

# Certificates for the link between operator and agents. The operator issues and renews them itself.
agentTls:
  caSecretName: "" # <fullname>-ca
  serverSecretName: "" # <fullname>-agent-tls
  clientSecretName: "" # <fullname>-operator-tls
  leafValidity: 720h
  renewBefore: 240h
  certManager:
    enabled: false
    # When the name is empty, the chart makes a CA for this link alone. Whoever can use the issuer can pose as the operator.
    issuerRef: { name: "", kind: ClusterIssuer }

api:
  enabled: true
  # Plain HTTP on the pod's loopback, for port-forwards.
  port: 8090
  # TLS, for callers in the cluster.
  tlsPort: 8443

metrics:
  enabled: true
  serviceMonitor: { enabled: false, namespace: "", labels: {} }
  prometheusRule: { enabled: false, namespace: "", labels: {} }
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    namespace: ""
    labels: { grafana_dashboard: "1" }

networkPolicy:
  enabled: true
  # NetworkPolicy peers. When empty, anyone may connect.
  apiFrom: []
  metricsFrom: []
  # Agents may open no connection. A module that talks to a network HSM needs a rule here.
  agentEgress: []

# Takes effect with two or more replicas.
podDisruptionBudget:
  enabled: true

crds:
  # Helm never upgrades CRDs, so a short Job applies them before each install and upgrade.
  install: true

serviceAccount: { create: true, name: "", annotations: {} }
rbac: { create: true }
leaderElection: { enabled: true }
health: { port: 8081 }
config: { verboseLogging: false }
