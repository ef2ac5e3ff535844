import { namesDevice } from '@hsm/api/names-device';
import type { ClusterHSMSecret } from '@hsm/api/resources/cluster-hsm-secret';
import type { HSMPushSecret } from '@hsm/api/resources/hsm-push-secret';
import { type HSMSecret, secretNameOf, storedPathOf } from '@hsm/api/resources/hsm-secret';
import type { ResourceState } from '@hsm/api/rest/secret-schemas';
import { readyCondition } from '@hsm/runtime/status';
import type { Device } from '../fleet/fleet.ts';
import type { Permissions } from './auth/permissions.ts';
import type { Services } from './services.ts';

export function allResources({ hsmSecrets, hsmPushSecrets, clusterHsmSecrets }: Services): ResourceState[] {
  return [...hsmSecrets.values(), ...hsmPushSecrets.values(), ...clusterHsmSecrets.values()].map(stateOf);
}

/** A ClusterHSMSecret shows up through the HSMSecrets that it makes. */
export function resourcesUsing(
  { hsmSecrets, hsmPushSecrets }: Services,
  device: Device,
  path: string,
): ResourceState[] {
  const uses = (resource: HSMSecret | HSMPushSecret, settled: { device: string } | undefined) =>
    storedPathOf(resource) === path && namesDevice(resource.spec.device ?? settled?.device, device.resource);
  return [
    ...hsmSecrets.values().filter((secret) => uses(secret, secret.status.source)),
    ...hsmPushSecrets.values().filter((push) => uses(push, push.status.destination)),
  ].map(stateOf);
}

/** Those of `states` that the caller could list with kubectl. */
export async function visibleTo(permissions: Permissions, states: readonly ResourceState[]) {
  const visible: ResourceState[] = [];
  for (const [kind, group] of Map.groupBy(states, (state) => state.kind)) {
    const question = { resource: `${kind.toLowerCase()}s`, verb: 'list' };
    const everywhere = await permissions.allows(question);
    const namespaces = everywhere ? [] : [...new Set(group.flatMap(({ namespace }) => namespace ?? []))];
    const allowed = new Set(await Array.fromAsync(permissions.namespacesAllowing(question, namespaces)));
    visible.push(...group.filter(({ namespace = '' }) => everywhere || allowed.has(namespace)));
  }
  return visible;
}

function stateOf(resource: HSMSecret | HSMPushSecret | ClusterHSMSecret): ResourceState {
  const { kind, metadata } = resource;
  const namespace = 'namespace' in metadata ? metadata.namespace : undefined;
  const ready = readyCondition(resource);
  return {
    kind,
    namespace,
    name: metadata.name,
    secretName: namespace && secretNameOf(resource as HSMSecret | HSMPushSecret),
    ready: ready?.status === 'True',
    reason: ready?.reason ?? 'Pending',
    message: ready?.message ?? 'The operator has not looked at it yet.',
  };
}
