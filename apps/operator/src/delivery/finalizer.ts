import type { Informer } from '@hsm/runtime/informer';
import { ignoreNotFound, type KubeClient } from '@hsm/runtime/kube/client';
import { keyOf, type Kind, type KubeObject } from '@hsm/runtime/kube/kind';

const FINALIZER = 'hsmsecret.hsm.j5t.io/finalizer';

export function hasFinalizer({ metadata }: KubeObject): boolean {
  return metadata.finalizers?.includes(FINALIZER) ?? false;
}

export async function setFinalizer<T extends KubeObject>(
  kube: KubeClient,
  kind: Kind<T>,
  cache: Informer<T>,
  resource: T,
  wanted: boolean,
): Promise<void> {
  const latest = cache.get(keyOf(resource.metadata));
  if (latest?.metadata.uid !== resource.metadata.uid || hasFinalizer(latest) === wanted) return;
  const { resourceVersion, finalizers = [], deletionTimestamp } = latest.metadata;
  if (wanted && deletionTimestamp) return;
  const metadata = {
    resourceVersion,
    finalizers: wanted ? [...finalizers, FINALIZER] : finalizers.filter((name) => name !== FINALIZER),
  };
  const saved = await kube.patch(kind, latest.metadata, { metadata }).catch(ignoreNotFound);
  // Releasing the last finalizer removes the resource, and the reply must not bring it back into the cache.
  if (saved && !saved.metadata.deletionTimestamp) cache.remember(saved);
}
