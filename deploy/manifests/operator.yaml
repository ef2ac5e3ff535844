# The chart with its default values. Do not edit: run `npm run generate`.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hsm-secrets-operator-agent
  namespace: "hsm-secrets-operator-system"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: "hsm-secrets-operator"
      app.kubernetes.io/instance: "hsm-secrets-operator"
      app.kubernetes.io/component: agent
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: grpc }]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: "hsm-secrets-operator"
              app.kubernetes.io/instance: "hsm-secrets-operator"
              control-plane: controller-manager
    - ports: [{ port: health }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hsm-secrets-operator-controller-manager
  namespace: "hsm-secrets-operator-system"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: "hsm-secrets-operator"
      app.kubernetes.io/instance: "hsm-secrets-operator"
      control-plane: controller-manager
  policyTypes: [Ingress]
  # A kubelet's probes need no rule.
  ingress:
    - ports: [{ port: api-tls }]      
    # Both ports serve the metrics.
    - ports: [{ port: metrics }, { port: health }]      

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "hsm-secrets-operator"
  namespace: "hsm-secrets-operator-system"
  labels:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
  name: hsm-secrets-operator-kubectl-hsm
  namespace: hsm-secrets-operator-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
  name: hsm-secrets-operator-manager-role
rules:
- apiGroups:
  - hsm.j5t.io
  resources:
  - hsmsecrets
  - clusterhsmsecrets
  - hsmpushsecrets
  - hsmdevices
  - hsmpools
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - hsm.j5t.io
  resources:
  - hsmsecrets/status
  - clusterhsmsecrets/status
  - hsmpushsecrets/status
  - hsmdevices/status
  - hsmpools/status
  verbs:
  - patch
  - update
- apiGroups:
  - hsm.j5t.io
  resources:
  - hsmsecrets
  verbs:
  - create
  - update
  - patch
  - delete
- apiGroups:
  - hsm.j5t.io
  resources:
  - hsmpushsecrets
  verbs:
  - patch
- apiGroups:
  - hsm.j5t.io
  resources:
  - hsmpools
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - secrets
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - namespaces
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  - daemonsets
  verbs:
  - get
  - list
  - patch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
  name: hsm-secrets-operator-viewer
rules:
- apiGroups:
  - hsm.j5t.io
  resources:
  - storedsecrets
  - tokens
  verbs:
  - list
- apiGroups:
  - hsm.j5t.io
  resources:
  - hsmsecrets
  - clusterhsmsecrets
  - hsmpushsecrets
  - hsmdevices
  - hsmpools
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
  name: hsm-secrets-operator-editor
rules:
- apiGroups:
  - hsm.j5t.io
  resources:
  - storedsecrets
  verbs:
  - list
  - get
  - create
  - update
  - delete
- apiGroups:
  - hsm.j5t.io
  resources:
  - tokens
  verbs:
  - list
- apiGroups:
  - hsm.j5t.io
  resources:
  - hsmsecrets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - hsm.j5t.io
  resources:
  - clusterhsmsecrets
  - hsmpushsecrets
  - hsmdevices
  - hsmpools
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
  name: hsm-secrets-operator-admin
rules:
- apiGroups:
  - hsm.j5t.io
  resources:
  - storedsecrets
  verbs:
  - list
  - get
  - create
  - update
  - delete
- apiGroups:
  - hsm.j5t.io
  resources:
  - backups
  verbs:
  - get
  - create
- apiGroups:
  - hsm.j5t.io
  resources:
  - tokens
  verbs:
  - list
  - update
- apiGroups:
  - hsm.j5t.io
  resources:
  - pins
  verbs:
  - update
- apiGroups:
  - hsm.j5t.io
  resources:
  - hsmsecrets
  - clusterhsmsecrets
  - hsmpushsecrets
  - hsmdevices
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - hsm.j5t.io
  resources:
  - hsmpools
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
  name: hsm-secrets-operator-kubectl-hsm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hsm-secrets-operator-admin
subjects:
- kind: ServiceAccount
  name: hsm-secrets-operator-kubectl-hsm
  namespace: hsm-secrets-operator-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-operator-manager-rolebinding
  labels:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hsm-secrets-operator-manager-role
subjects:
  - kind: ServiceAccount
    name: "hsm-secrets-operator"
    namespace: "hsm-secrets-operator-system"

---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
  name: hsm-secrets-operator-leader-election-role
  namespace: hsm-secrets-operator-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  - configmaps
  verbs:
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
  name: hsm-secrets-operator-tunnel
  namespace: hsm-secrets-operator-system
rules:
- apiGroups:
  - ""
  resources:
  - pods
  - services
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - pods/portforward
  verbs:
  - get
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hsm-secrets-operator-leader-election-rolebinding
  namespace: "hsm-secrets-operator-system"
  labels:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hsm-secrets-operator-leader-election-role
subjects:
  - kind: ServiceAccount
    name: "hsm-secrets-operator"
    namespace: "hsm-secrets-operator-system"
---
apiVersion: v1
kind: Service
metadata:
  name: hsm-secrets-operator-api
  namespace: "hsm-secrets-operator-system"
  labels:
    app.kubernetes.io/component: api
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    control-plane: controller-manager
  ports:
    # Answers only through a port-forward.
    - { name: api, port: 8090, targetPort: api }
    - { name: https, port: 8443, targetPort: api-tls }
---
apiVersion: v1
kind: Service
metadata:
  name: hsm-secrets-operator-metrics-service
  namespace: "hsm-secrets-operator-system"
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
    control-plane: controller-manager
spec:
  selector:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    control-plane: controller-manager
  ports:
    - { name: metrics, port: 8080, targetPort: metrics }
---
apiVersion: v1
kind: Service
metadata:
  name: hsm-secrets-operator-agent-metrics
  namespace: "hsm-secrets-operator-system"
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    app.kubernetes.io/component: agent
  ports:
    - { name: metrics, port: 8093, targetPort: health }

---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hsm-secrets-operator-agent
  namespace: "hsm-secrets-operator-system"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/instance: hsm-secrets-operator
      app.kubernetes.io/name: hsm-secrets-operator
  # Two pods on a node would fight over its tokens.
  updateStrategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: hsm-secrets-operator
        app.kubernetes.io/name: hsm-secrets-operator
      annotations:
        kubectl.kubernetes.io/default-container: agent
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        hsm.j5t.io/enabled: "true"      
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # A sidecar: it starts before the agent and stops after it, so a write in progress can finish.
        - name: pcscd
          restartPolicy: Always
          image: "localhost/hsm-secrets-agent:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [supervise-pcscd]
          securityContext:
            # USB device nodes belong to root.
            runAsNonRoot: false
            runAsUser: 0
            readOnlyRootFilesystem: true
            # A hostPath alone gives no access in the device cgroup.
            privileged: true
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 8Mi
          volumeMounts:
            - { name: pcscd, mountPath: /run/pcscd }
            - { name: usb, mountPath: /dev/bus/usb }
      containers:
        - name: agent
          image: "localhost/hsm-secrets-agent:0.2.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: HSM_TLS_DIR
              value: /etc/hsm/tls
            - name: HSM_LOG_LEVEL
              value: info
          ports:
            - { name: grpc, containerPort: 9090 }
            - { name: health, containerPort: 8093 }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 384Mi
            requests:
              cpu: 10m
              memory: 96Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tls, mountPath: /etc/hsm/tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            - { name: pcscd, mountPath: /run/pcscd, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: "hsm-secrets-operator-agent-tls", defaultMode: 288 }
        # In memory, so that nothing a module writes reaches the node's disk.
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 16Mi }
        - name: pcscd
          emptyDir: { medium: Memory, sizeLimit: 1Mi }
        - name: usb
          hostPath: { path: /dev/bus/usb, type: DirectoryOrCreate }

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hsm-secrets-operator-controller-manager
  namespace: "hsm-secrets-operator-system"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: hsm-secrets-operator
    app.kubernetes.io/name: hsm-secrets-operator
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: 0.2.0
    control-plane: controller-manager
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/instance: hsm-secrets-operator
      app.kubernetes.io/name: hsm-secrets-operator
      control-plane: controller-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: hsm-secrets-operator
        app.kubernetes.io/name: hsm-secrets-operator
        control-plane: controller-manager      
    spec:
      serviceAccountName: "hsm-secrets-operator"
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault      
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/instance: hsm-secrets-operator
                    app.kubernetes.io/name: hsm-secrets-operator
                    control-plane: controller-manager
      containers:
        - name: manager
          image: "localhost/hsm-secrets-operator:0.2.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: HSM_AGENT_SELECTOR
              value: "app.kubernetes.io/component=agent,app.kubernetes.io/instance=hsm-secrets-operator,app.kubernetes.io/name=hsm-secrets-operator"
            - name: HSM_API_ENABLED
              value: "true"
            - name: HSM_API_PORT
              value: "8090"
            - name: HSM_API_TLS_PORT
              value: "8443"
            - name: HSM_CONCURRENCY
              value: "32"
            - name: HSM_FULLNAME
              value: "hsm-secrets-operator"
            - name: HSM_HEALTH_PORT
              value: "8081"
            - name: HSM_LEADER_ELECTION
              value: "true"
            - name: HSM_LOG_LEVEL
              value: "info"
            - name: HSM_TLS_CA_SECRET
              value: "hsm-secrets-operator-ca"
            - name: HSM_TLS_CLIENT_SECRET
              value: "hsm-secrets-operator-operator-tls"
            - name: HSM_TLS_ISSUER
              value: "operator"
            - name: HSM_TLS_RENEW_BEFORE_SECONDS
              value: "864000"
            - name: HSM_TLS_SERVER_SECRET
              value: "hsm-secrets-operator-agent-tls"
            - name: HSM_TLS_VALIDITY_SECONDS
              value: "2592000"
            - name: OPERATOR_NAME
              value: "hsm-secrets-operator-controller-manager"
          ports:
            - { name: health, containerPort: 8081 }
            - { name: metrics, containerPort: 8080 }
            - { name: api, containerPort: 8090 }
            - { name: api-tls, containerPort: 8443 }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 10m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true

---
# After a switch to deletionPolicy Retain, garbage collection would still take the Secret until the
# operator has removed its owner reference. Only the API server can hold back a deletion for that long.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hsm-secrets-operator-retain-guard
  labels:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: "0.2.0"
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
  name: hsm-secrets-operator-orphan-guard
  labels:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: "0.2.0"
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hsm-secrets-operator-retain-guard
  labels:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: hsm-secrets-operator-retain-guard
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hsm-secrets-operator-orphan-guard
  labels:
    app.kubernetes.io/name: "hsm-secrets-operator"
    app.kubernetes.io/instance: "hsm-secrets-operator"
    app.kubernetes.io/part-of: hsm-secrets-operator
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: hsm-secrets-operator-orphan-guard
  validationActions: [Deny]
