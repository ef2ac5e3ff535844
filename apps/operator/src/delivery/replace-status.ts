import { isDeepStrictEqual } from 'node:util';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { pathOf, type Kind, type KubeObject } from '@hsm/runtime/kube/kind';
import { saveStatus, type StandardStatus } from '@hsm/runtime/status';
import { isStalePlan } from './apply.ts';

/**
 * `saveStatus` for a resource that is likely to be current. Replacing it spares the API server the encoding,
 * merging and decoding that a patch takes, but fails on an old revision, which then gets the patch after all.
 */
export async function replaceStatus<T extends KubeObject & { status: StandardStatus }>(
  kube: KubeClient,
  kind: Kind<T>,
  resource: T,
  status: T['status'],
): Promise<T | undefined> {
  if (isDeepStrictEqual(resource.status, JSON.parse(JSON.stringify(status)))) return undefined;
  const request = { body: { ...resource, status }, query: { fieldValidation: 'Ignore' } };
  try {
    return await kube.request<T>('PUT', pathOf(kind, resource.metadata, 'status'), request);
  } catch (error) {
    if (!isStalePlan(error)) throw error;
    return saveStatus(kube, kind, resource, status);
  }
}
