// The baseline: the API writes that a job needs, made with no operator in between.
import { hsmSecrets, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import { EventRecorder } from '@hsm/runtime/events';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { secrets } from '@hsm/runtime/kube/kinds';
import { silentLog } from '@hsm/runtime/log';
import { statusFor } from '@hsm/runtime/status';

/** A `parentRef` that no operator claims. */
export const NOBODY = { name: 'bare-client' };

/** One Secret, one status patch and one event for a resource. */
export async function deliverBare(
  kube: KubeClient,
  resource: HSMSecret,
  stringData: Record<string, string>,
): Promise<void> {
  const { apiVersion, kind } = hsmSecrets;
  const { namespace, name, uid } = resource.metadata;
  await kube.create(secrets, {
    metadata: { namespace, name, ownerReferences: [{ apiVersion, kind, name, uid, controller: true }] },
    stringData,
  });
  const status = statusFor(resource, { state: 'converged', reason: 'Synced', message: 'In step' });
  await kube.patch(hsmSecrets, resource.metadata, { status }, { subresource: 'status' });
  await new EventRecorder(kube, 'bare-client', silentLog).record(resource, {
    type: 'Normal',
    reason: 'Created',
    message: 'Created',
  });
}
