# kubectl patch configmap argocd-cm -n argocd --patch-file deploy/argocd/health.yaml
data:
  resource.customizations.health.hsm.j5t.io_HSMSecret: &check |
    local conditions = {}
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local ready = conditions.Ready
    if obj.spec and obj.spec.suspend then
      return { status = "Suspended", message = "spec.suspend is set" }
    end
    if not ready then
      return { status = "Progressing", message = "Waiting for the operator" }
    end
    -- The operator has yet to claim it, or to see the latest spec.
    if ready.status == "Unknown" then
      return { status = "Progressing", message = ready.message }
    end
    if ready.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the operator to see the change" }
    end
    if ready.status == "True" then
      return { status = "Healthy", message = ready.message }
    end
    local needsPerson = conditions.Stalled and conditions.Stalled.status == "True"
    return { status = needsPerson and "Degraded" or "Progressing", message = ready.reason .. ": " .. ready.message }
  resource.customizations.health.hsm.j5t.io_ClusterHSMSecret: *check
  resource.customizations.health.hsm.j5t.io_HSMPushSecret: *check
  resource.customizations.health.hsm.j5t.io_HSMDevice: *check
  resource.customizations.health.hsm.j5t.io_HSMPool: *check
