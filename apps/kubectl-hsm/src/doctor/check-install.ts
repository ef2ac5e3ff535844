import { clusterHsmSecrets } from '@hsm/api/resources/cluster-hsm-secret';
import { type HSMDevice, hsmDevices } from '@hsm/api/resources/hsm-device';
import { hsmPools } from '@hsm/api/resources/hsm-pool';
import { hsmPushSecrets } from '@hsm/api/resources/hsm-push-secret';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { keyOf } from '@hsm/runtime/kube/kind';
import type { Pod } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { count } from '@hsm/terminal/output';
import { isPodReady } from '../connection/find-operator.ts';
import { type Finding, findingsOf } from './finding.ts';

const KINDS = [hsmSecrets, clusterHsmSecrets, hsmPushSecrets, hsmDevices, hsmPools];
/** Trouble that leaves a device Ready, and that no token's state shows. */
const WARNING_CONDITIONS = new Set(['PinOutOfStep', 'FieldsIgnored']);

export function checkCrds(served: readonly string[]): Finding[] {
  const { ok, fault } = findingsOf('CRDs');
  const missing = KINDS.filter(({ plural }) => !served.includes(plural)).map(({ kind }) => kind);
  if (missing.length === 0) return [ok(`all ${KINDS.length} are installed`)];
  return [fault(`missing: ${missing.join(', ')}`, 'Install or upgrade the hsm-secrets-operator Helm chart.')];
}

export function checkOperatorPods(namespace: string, pods: readonly Pod[]): Finding[] {
  return checkPods('Operator', pods, `kubectl -n ${namespace} describe deployment`);
}

export function checkAgentPods(pods: readonly Pod[]): Finding[] {
  return checkPods(
    'Agents',
    pods,
    'Label each node that has a token:\nkubectl label node NODE hsm.j5t.io/enabled=true',
  );
}

function checkPods(check: string, pods: readonly Pod[], fixForNone: string): Finding[] {
  const { ok, fault } = findingsOf(check);
  if (pods.length === 0) return [fault('there is no pod', fixForNone)];
  const unready = pods.filter((pod) => !isPodReady(pod));
  if (unready.length === 0) return [ok(`${count(pods.length, 'pod')} Ready`)];
  return unready.map(({ metadata: { name, namespace }, status }) => {
    const reason = status?.containerStatuses?.map(({ state }) => state?.waiting?.reason).find(Boolean);
    return fault(
      `pod ${name} is not Ready${reason ? ` (${reason})` : ''}`,
      `kubectl -n ${namespace} describe pod ${name}\nkubectl -n ${namespace} logs --all-containers ${name}`,
    );
  });
}

export function checkDevices(devices: readonly HSMDevice[]): Finding[] {
  const { ok, warning, fault } = findingsOf('Device');
  if (devices.length === 0) {
    return [
      fault(
        'there is no HSMDevice',
        "Create one in the operator's namespace: kubectl explain hsmdevice.spec",
      ),
    ];
  }
  return devices.flatMap(({ metadata, status }) => {
    const conditions = status?.conditions ?? [];
    const warnings = conditions
      .filter((each) => WARNING_CONDITIONS.has(each.type) && each.status === 'True')
      .map(({ type, reason, message }) => warning(`${keyOf(metadata)} has ${type} (${reason})`, message));
    const ready = readyCondition({ status });
    if (ready?.status === 'True') return [ok(`${keyOf(metadata)} is Ready`), ...warnings];
    const fix = ready?.message ?? 'No operator has looked at it. Check that the operator is running.';
    return [fault(`${keyOf(metadata)} is not Ready${ready ? ` (${ready.reason})` : ''}`, fix), ...warnings];
  });
}
