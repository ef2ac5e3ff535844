# Every operator replica reports the tokens, so each rule takes the best or worst over replicas.
groups:
  - name: hsm-secrets-operator
    rules:
      - alert: HSMOperatorDown
        expr: absent(hsm_queue_depth)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: No operator is reporting. Secrets stay as they are, but follow no change.
      - alert: HSMDeviceUnavailable
        expr: max by (namespace, device) (hsm_device_available_tokens) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: HSMDevice {{ $labels.device }} has no open token. Run kubectl hsm doctor.
      - alert: HSMTokenUnavailable
        expr: max by (namespace, device, token) (hsm_token_available) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Token {{ $labels.token }} is away, and misses new writes. Run kubectl hsm devices.
      - alert: HSMTokenWaitingForApproval
        expr: max by (namespace, device, token) (hsm_token_state{state=~"TokenNotApproved|TokenReplaced"})
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: An unknown token, {{ $labels.token }}, is plugged in. Approve it only if it is yours.
      - alert: HSMPinTriesLow
        expr: min by (namespace, device, token) (hsm_token_pin_tries_left) < 3
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Token {{ $labels.token }} was given a wrong PIN, and has {{ $value }} of 3 tries left.
      - alert: HSMTokenNearlyFull
        expr: max by (namespace, device, token) (hsm_token_used_bytes / hsm_token_total_bytes) > 0.85
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Token {{ $labels.token }} is {{ $value | humanizePercentage }} full.
      - alert: HSMTokenDamaged
        expr: max by (namespace, device, token) (hsm_token_damaged_objects) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Token {{ $labels.token }} has objects that cannot be read. Take a backup, then run kubectl hsm doctor.
      - alert: HSMMirroringFailing
        expr: sum by (namespace) (increase(hsm_mirror_copies_total{result="failed"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Copies between tokens keep failing. Run kubectl hsm mirror status.
      - alert: HSMResourcesNotReady
        expr: max by (namespace, kind, reason) (hsm_resources{ready="False", reason!="Suspended"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} not Ready, for {{ $labels.reason }}. Run kubectl hsm status."
      - alert: HSMQueueBacklog
        expr: max by (namespace, queue) (hsm_queue_depth) > 100
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.queue }} queue is not draining, so changes arrive late.
