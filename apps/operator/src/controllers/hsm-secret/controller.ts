import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import { intentChanged } from '@hsm/runtime/intent';
import { keyOf } from '@hsm/runtime/kube/kind';
import { readyCondition } from '@hsm/runtime/status';
import { Controller } from '../../delivery/controller.ts';
import { footprintOf } from '../../delivery/footprint.ts';
import type { Services } from '../../delivery/services.ts';
import { followPaths } from '../../delivery/triggers.ts';
import { parentNameOf } from '../cluster-hsm-secret/children.ts';
import { HsmSecretReconciler } from './reconciler.ts';
import { referencedConfigMaps } from './template-values.ts';

/** The Secrets and ConfigMaps that a resource writes or reads, as `Kind namespace/name`. */
function objectsOf(resource: HSMSecret): string[] {
  const read = referencedConfigMaps(resource).map((name) => ({ kind: 'ConfigMap', name }));
  const { namespace } = resource.metadata;
  return [...footprintOf(resource), ...read].map(({ kind, name }) => `${kind} ${keyOf({ namespace, name })}`);
}

export function runHsmSecretController(services: Services, signal: AbortSignal): Promise<void> {
  const { hsmSecrets, clusterHsmSecrets, stores } = services;
  const controller = new Controller(services, new HsmSecretReconciler(services));
  followPaths(services, hsmSecrets, controller.add);

  const usersOf = hsmSecrets.index(objectsOf);
  for (const [kind, store] of Object.entries(stores)) {
    store.onChange((key, writer) =>
      controller.add(usersOf(`${kind} ${key}`).filter((user) => user !== writer)),
    );
  }
  hsmSecrets.onChange((key, current, previous) => {
    if (current && previous && parentNameOf(current) !== parentNameOf(previous)) controller.add([key]);
    // A resource that retains an object lets go of it without changing it, and another may be waiting.
    const kept = current ? objectsOf(current) : [];
    const left = previous ? objectsOf(previous).filter((object) => !kept.includes(object)) : [];
    controller.add(left.flatMap(usersOf));
  });

  // A parent replaces or deletes the children that a change of its spec concerns. The rest may gain or lose its grant.
  const childrenOf = hsmSecrets.index((resource) => [parentNameOf(resource) ?? []].flat());
  const isDenied = (key: string) => readyCondition(hsmSecrets.get(key) ?? {})?.reason === 'AccessDenied';
  clusterHsmSecrets.onChange((name, current, previous) => {
    if (!intentChanged(current, previous)) return;
    const isGone = !current || current.metadata.deletionTimestamp !== undefined;
    controller.add(childrenOf(name).filter((key) => isGone || isDenied(key)));
  });
  return controller.run(signal);
}
