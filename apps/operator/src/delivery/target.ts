import { hash } from 'node:crypto';
import { GROUP } from '@hsm/api/resources/kind';
import type { KubeObject } from '@hsm/runtime/kube/kind';
import { LRUCache } from 'lru-cache';
import * as z from 'zod';

export type TargetKind = 'Secret' | 'ConfigMap';

export const MANAGED_BY = { label: 'managed-by', value: 'hsm-secrets-operator' };
export const CLAIMS_ANNOTATION = `${GROUP}/managed`;
/** `kubectl apply` keeps a copy of the manifest here, values included. */
export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** A Secret or ConfigMap as the API server sends it. */
export interface DataObject extends KubeObject {
  type?: string;
  immutable?: boolean;
  data?: Record<string, string>;
  binaryData?: Record<string, string>;
}

/** A Secret or ConfigMap with a digest for each value, so that caching one costs the same whatever it holds. */
export interface Target extends Omit<DataObject, 'data' | 'binaryData'> {
  kind: TargetKind;
  /** Not keyed, so they must stay in memory. */
  digests: ReadonlyMap<string, string>;
  /** Whether `LAST_APPLIED`, which is never cached, holds values. */
  hasAppliedValues: boolean;
}

export function valuesOf(kind: TargetKind, { data = {}, binaryData = {} }: DataObject): Map<string, Buffer> {
  const decode = (values: Record<string, string>, encoding: BufferEncoding) =>
    Object.entries(values).map(([key, value]) => [key, Buffer.from(value ?? '', encoding)] as const);
  return new Map([...decode(data, kind === 'Secret' ? 'base64' : 'utf8'), ...decode(binaryData, 'base64')]);
}

export function digestsOf(values: ReadonlyMap<string, Buffer>): Map<string, string> {
  return new Map(values.entries().map(([key, value]) => [key, hash('sha256', value, 'base64')]));
}

export function targetOf(kind: TargetKind, object: DataObject): Target {
  const { type, immutable, metadata } = object;
  const { [LAST_APPLIED]: applied = '', ...annotations } = metadata.annotations ?? {};
  return {
    kind,
    metadata: { ...metadata, annotations },
    type,
    immutable,
    digests: digestsOf(valuesOf(kind, object)),
    hasAppliedValues: /"(data|stringData)":\{"/.test(applied),
  };
}

export function isManaged({ metadata }: KubeObject): boolean {
  return metadata.labels?.[MANAGED_BY.label] === MANAGED_BY.value;
}

const names = z.array(z.string()).optional();

const claim = z.object({
  /** Unset when the resource owns the whole Secret. */
  keys: names,
  labels: names,
  annotations: names,
  immutable: z.boolean().optional(),
  /** What was last written. A crash can leave the resource's status one write behind this. */
  source: z.string().optional(),
  version: z.string().optional(),
});

/** What one HSMSecret has set on an object, so that it can later remove that and nothing else. */
export type Claim = z.output<typeof claim>;

const claims = z.record(z.string(), claim);

/** One reconcile asks for an object's claims many times. */
const parsedClaims = new LRUCache<string, ReadonlyMap<string, Claim>>({
  max: 128,
  memoMethod(text) {
    try {
      return new Map(Object.entries(claims.parse(JSON.parse(text))));
    } catch {
      return new Map();
    }
  },
});

/** By the name of the HSMSecret. Anyone can edit the annotation, and a broken one claims nothing. */
export function claimsOn(object: KubeObject | undefined): ReadonlyMap<string, Claim> {
  return parsedClaims.memo(object?.metadata.annotations?.[CLAIMS_ANNOTATION] ?? '{}');
}

/** The digests of the keys that a claim covers. */
export function claimedDigests({ digests }: Target, { keys }: Claim): ReadonlyMap<string, string> {
  const claimed = keys && new Set(keys);
  return claimed ? new Map(digests.entries().filter(([key]) => claimed.has(key))) : digests;
}
