import type { KeyDiff } from '@hsm/api/backup/diff-keys';
import type { Notice } from '@hsm/runtime/events';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { isKubeError } from '@hsm/runtime/kube/error';
import type { Write } from './plan.ts';
import type { TargetStore } from './target-store.ts';
import type { Target } from './target.ts';
import { listed } from './verdict.ts';

/**
 * Makes a planned write, and resolves with the object as it then is. Each request is conditional on the
 * very revision that the plan was made from, so a stale plan fails with 404 or 409 and changes nothing.
 */
export async function apply(
  kube: KubeClient,
  store: TargetStore,
  write: Write,
  writer: string,
): Promise<Target | undefined> {
  const { kind } = store;
  if (write.action === 'create') return store.remember(await kube.create(kind, write.object), writer);

  const { uid, resourceVersion } = write.live.metadata;
  if (write.action === 'patch') {
    const metadata = { ...write.patch.metadata, uid, resourceVersion };
    return store.remember(await kube.patch(kind, write.ref, { ...write.patch, metadata }), writer);
  }
  if (write.action === 'recreate') {
    // Validation and admission come before the name is found taken, so 409 means that the new one is good.
    await kube.create(kind, write.object, { dryRun: true }).catch((error: unknown) => {
      if (!isKubeError(error, 409)) throw error;
    });
  }
  await kube.delete(kind, write.ref, { uid, resourceVersion });
  return write.action === 'recreate'
    ? store.remember(await kube.create(kind, write.object), writer)
    : undefined;
}

export function isStalePlan(error: unknown): boolean {
  return isKubeError(error, 404, 409);
}

const DONE = { create: 'Created', recreate: 'Recreated', patch: 'Updated', delete: 'Deleted' };

/** Names the keys that changed, and never their values. */
export function describeChanges(keys: KeyDiff): string {
  const changes = (['added', 'changed', 'removed'] as const).filter((change) => keys[change].length > 0);
  return changes.map((change) => `${change} ${listed(keys[change])}`).join('; ') || 'no key changed';
}

export function noticeOf({ action, kind, ref, keys }: Write): Notice {
  const message = `${DONE[action]} ${kind} ${ref.name}: ${describeChanges(keys)}`;
  return { type: 'Normal', reason: `${kind}${DONE[action]}`, message };
}
