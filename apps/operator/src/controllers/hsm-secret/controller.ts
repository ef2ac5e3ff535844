import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import { intentChanged } from '@hsm/runtime/intent';
import { keyOf } from '@hsm/runtime/kube/kind';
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
    store.onChange((key) => controller.add(usersOf(`${kind} ${key}`)));
  }
  // A resource that retains an object lets go of it without changing it, and another may be waiting.
  hsmSecrets.onChange((_key, current, previous) => {
    const kept = current ? objectsOf(current) : [];
    const left = previous ? objectsOf(previous).filter((object) => !kept.includes(object)) : [];
    controller.add(left.flatMap(usersOf));
  });

  // Children that stay in step with their parent hear of its other changes through their own spec.
  const childrenOf = hsmSecrets.index((resource) => [parentNameOf(resource) ?? []].flat());
  clusterHsmSecrets.onChange((name, current, previous) => {
    if (intentChanged(current, previous) && (!current || current.metadata.deletionTimestamp)) {
      controller.add(childrenOf(name));
    }
  });
  return controller.run(signal);
}
