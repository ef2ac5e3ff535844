import { hsmSecrets, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { Notice } from '@hsm/runtime/events';
import { hasFinalizer, setFinalizer } from '../../delivery/finalizer.ts';
import type { Services } from '../../delivery/services.ts';
import { Outputs } from './outputs.ts';

/**
 * Sets the finalizer and owner references that decide what a deletion of the resource destroys. It needs no
 * token. A finalizer stays until a delivery has left nothing that only it would clean up.
 */
export async function prepareForDeletion(
  { kube, hsmSecrets: cache }: Services,
  resource: HSMSecret,
  outputs: Outputs,
  { isDelivered }: { isDelivered: boolean },
): Promise<void> {
  const { creationPolicy, deletionPolicy } = resource.spec;
  const shared = outputs.sharedConfigMaps();
  const needsFinalizer = deletionPolicy === 'Delete' && (creationPolicy === 'Merge' || shared.length > 0);
  await outputs.disown(deletionPolicy === 'Retain' ? outputs.all : shared);
  if (needsFinalizer || isDelivered) await setFinalizer(kube, hsmSecrets, cache, resource, needsFinalizer);
}

/**
 * Whether `kubectl delete --cascade=orphan` took our owner reference off, which we can see before we see the
 * deletion. Putting it back would have the object collected after all.
 */
export async function isBeingOrphaned(
  { kube }: Services,
  resource: HSMSecret,
  outputs: Outputs,
): Promise<boolean> {
  const { creationPolicy, deletionPolicy } = resource.spec;
  const owned = outputs.all.filter(({ kind }) => kind === 'ConfigMap' || creationPolicy !== 'Merge');
  if (deletionPolicy === 'Retain' || !owned.some((output) => outputs.isDisowned(output))) return false;
  const latest = await kube.get(hsmSecrets, resource.metadata);
  return latest?.metadata.uid !== resource.metadata.uid || latest.metadata.deletionTimestamp !== undefined;
}

/** Does what garbage collection cannot, with no need for a token, and releases the finalizer. */
export async function finalize(services: Services, resource: HSMSecret): Promise<undefined> {
  if (!hasFinalizer(resource)) return;
  const notices: Notice[] = [];
  const outputs = await Outputs.gather(services, resource, notices, { fresh: true });
  if (resource.spec.deletionPolicy === 'Retain' || resource.metadata.finalizers?.includes('orphan')) {
    await outputs.disown();
  } else {
    for (const output of outputs.all) {
      const wasOrphaned = outputs.isDisowned(output) && !outputs.claimOn(output)?.keys;
      if (!wasOrphaned) await outputs.remove(output);
    }
  }
  const warnings = notices.filter(({ type }) => type === 'Warning');
  await Promise.all(warnings.map((notice) => services.events.record(resource, notice)));
  await setFinalizer(services.kube, hsmSecrets, services.hsmSecrets, resource, false);
}
