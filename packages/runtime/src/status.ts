import { isDeepStrictEqual } from 'node:util';
import { ignoreNotFound, type KubeClient } from './kube/client.ts';
import { isKubeError } from './kube/error.ts';
import { pathOf, type Kind, type KubeObject } from './kube/kind.ts';

export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

export interface StandardStatus {
  observedGeneration: number;
  conditions?: Condition[];
}

export interface Outcome<Reason extends string = string> {
  /** `waiting` ends by itself; `stalled` needs a person. */
  state: 'converged' | 'waiting' | 'stalled';
  reason: Reason;
  message: string;
}

type WithStatus = KubeObject & { status: StandardStatus };

/** Now, as Kubernetes writes a time. */
export function timestamp(date = new Date()): string {
  return `${date.toISOString().slice(0, 19)}Z`;
}

export function readyCondition(object: { status?: Partial<StandardStatus> }): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === 'Ready');
}

/** The standard part of a status after a reconcile: Ready, Reconciling or Stalled, and any `extra` conditions. */
export function statusFor(
  object: WithStatus,
  { state, reason, message }: Outcome,
  extra: readonly Pick<Condition, 'type' | 'status' | 'reason' | 'message'>[] = [],
): Required<StandardStatus> {
  const { generation = 0 } = object.metadata;
  const wanted = [
    { type: 'Ready', status: state === 'converged' ? 'True' : 'False', reason, message } as const,
    ...(state === 'converged'
      ? []
      : [
          { type: state === 'waiting' ? 'Reconciling' : 'Stalled', status: 'True', reason, message } as const,
        ]),
    ...extra,
  ];
  return {
    observedGeneration: state === 'waiting' ? object.status.observedGeneration : generation,
    conditions: wanted.map((condition) => ({
      ...condition,
      observedGeneration: generation,
      lastTransitionTime:
        object.status.conditions?.find(
          (old) => old.type === condition.type && old.status === condition.status,
        )?.lastTransitionTime ?? timestamp(),
    })),
  };
}

/** Makes `status` the object's whole status. Resolves with the saved object, or `undefined` if nothing was written. */
export async function saveStatus<T extends WithStatus>(
  kube: KubeClient,
  kind: Kind<T>,
  object: T,
  status: T['status'],
): Promise<T | undefined> {
  const wanted: unknown = JSON.parse(JSON.stringify(status));
  if (isDeepStrictEqual(object.status, wanted)) return undefined;
  try {
    // A replacement spares the API server the encoding, merging and decoding that a patch takes.
    return await kube.request<T>('PUT', pathOf(kind, object.metadata, 'status'), {
      body: { ...object, status },
      query: { fieldValidation: 'Ignore' },
    });
  } catch (error) {
    if (!isKubeError(error, 409)) return ignoreNotFound(error);
  }
  // Our copy is out of date. The UID keeps this status off a namesake that was created meanwhile.
  const patch = { metadata: { uid: object.metadata.uid }, status: replacing(object.status, wanted) };
  return kube.patch(kind, object.metadata, patch, { subresource: 'status' }).catch(ignoreNotFound);
}

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** A merge patch that sets all of `wanted`, in case our copy is stale, and removes the rest of `old`. */
function replacing(old: unknown, wanted: unknown): unknown {
  if (!isRecord(old) || !isRecord(wanted)) return wanted ?? null;
  return Object.fromEntries(
    Object.keys({ ...old, ...wanted }).map((key) => [key, replacing(old[key], wanted[key])]),
  );
}
