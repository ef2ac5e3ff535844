apiVersion: apps/v1
kind: Deployment
metadata: { name: hsm-secrets-operator-controller-manager }
spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: hsm-secrets-operator
      app.kubernetes.io/instance: hsm-secrets-operator
      control-plane: controller-manager
  template:
    metadata: { labels: *labels }
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: manager
          image: {{ .Values.image }}
          command: [sleep, infinity]
          ports:
            - { name: metrics, containerPort: 8080, protocol: TCP }
            - { name: api, containerPort: 8090, protocol: TCP }
---
apiVersion: v1
kind: Service
metadata: { name: hsm-secrets-operator-metrics-service }
spec:
  selector: { control-plane: controller-manager }
  ports: [{ name: https, port: 8443, protocol: TCP, targetPort: 8080 }]
---
apiVersion: hsm.j5t.io/v1alpha1
kind: HSMDevice
metadata:
  name: {{ .Values.device.name }}
  annotations: { helm.sh/resource-policy: keep }
spec: {{ toJson .Values.device.spec }}
