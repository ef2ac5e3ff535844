# A Pico HSM on any node that runs an agent. First store its user PIN:
# IFS= read -rs PIN && printf %s "$PIN" | kubectl create secret generic hsm-pin -n hsm-secrets-operator-system --from-file=pin=/dev/stdin
apiVersion: hsm.j5t.io/v1alpha1
kind: HSMDevice
metadata:
  name: pico
  namespace: hsm-secrets-operator-system
spec:
  deviceType: PicoHSM
  pkcs11:
    pinSecret: { name: hsm-pin, key: pin }
  access:
    # Every namespace reads what is stored under its own name.
    - paths: ["{namespace}/*"]
      namespaceSelector: {}
