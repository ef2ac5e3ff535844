import { type ClusterHSMSecret, clusterHsmSecrets } from '@hsm/api/resources/cluster-hsm-secret';
import { type HSMPushSecret, hsmPushSecrets } from '@hsm/api/resources/hsm-push-secret';
import { type HSMSecret, secretNameOf, storedPathOf } from '@hsm/api/resources/hsm-secret';
import type { ResourceState } from '@hsm/api/rest/secret-schemas';
import type { Cache } from '@hsm/runtime/cache';
import { Informer } from '@hsm/runtime/informer';
import type { OperatorContext } from '../context.ts';
import type { Device } from '../fleet/fleet.ts';
import type { Permissions } from './auth/permissions.ts';
import { answersTo } from './choose-device.ts';

interface Caches {
  readonly secrets: Pick<Cache<HSMSecret>, 'values'>;
  readonly pushes: Pick<Cache<HSMPushSecret>, 'values'>;
  readonly clusterSecrets: Pick<Cache<ClusterHSMSecret>, 'values'>;
}

/** The Kubernetes resources that deliver secrets, as the overview and "used by" show them. */
export class Resources {
  readonly #caches: Caches;

  static async start({ kube, log, signal, hsmSecrets }: OperatorContext): Promise<Resources> {
    const pushes = new Informer(kube, hsmPushSecrets, log);
    const clusterSecrets = new Informer(kube, clusterHsmSecrets, log);
    await Promise.all([pushes.start(signal), clusterSecrets.start(signal)]);
    return new Resources({ secrets: hsmSecrets, pushes, clusterSecrets });
  }

  constructor(caches: Caches) {
    this.#caches = caches;
  }

  all(): ResourceState[] {
    const { secrets, pushes, clusterSecrets } = this.#caches;
    return [...secrets.values(), ...pushes.values(), ...clusterSecrets.values()].map(stateOf);
  }

  /** A ClusterHSMSecret shows up through the HSMSecrets that it makes. */
  using(device: Device, path: string): ResourceState[] {
    const uses = (resource: HSMSecret | HSMPushSecret, settled: { device: string } | undefined) =>
      storedPathOf(resource) === path && answersTo(device, resource.spec.device ?? settled?.device);
    return [
      ...this.#caches.secrets.values().filter((secret) => uses(secret, secret.status?.source)),
      ...this.#caches.pushes.values().filter((push) => uses(push, push.status?.destination)),
    ].map(stateOf);
  }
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
  const { kind, metadata, status } = resource;
  const namespace = 'namespace' in metadata ? metadata.namespace : undefined;
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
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
