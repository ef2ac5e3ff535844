import { isUtf8 } from 'node:buffer';
import { hasChanges, type KeyDiff } from '@hsm/api/backup/diff-keys';
import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import { FORBIDDEN_SECRET_TYPES } from '@hsm/api/resources/hsm-secret-spec';
import type { Draft, ObjectRef } from '@hsm/runtime/kube/kind';
import { markings, metadataPatch, ownerReferences } from './metadata.ts';
import {
  isLabelledFor,
  isOurConfigMap,
  isOwnedBy,
  mayShare,
  objectionToOwning,
  objectionToSharing,
  otherController,
  type Rivals,
  type Share,
} from './ownership.ts';
import {
  claimsOn,
  digestsOf,
  LAST_APPLIED,
  MANAGED_BY,
  type Claim,
  type DataObject,
  type Target,
  type TargetKind,
} from './target.ts';
import { verdict, type Verdict } from './verdict.ts';

/** What an HSMSecret wants in one Secret or ConfigMap. */
export interface Desired extends Share {
  readonly kind: TargetKind;
  readonly name: string;
  readonly data: ReadonlyMap<string, Buffer>;
  /** Set when the resource has the whole Secret, rather than some keys beside those of others. */
  readonly whole?: { readonly type: string; readonly immutable: boolean };
  readonly origin?: Pick<Claim, 'source' | 'version'>;
}

export type Write = { readonly kind: TargetKind; readonly ref: ObjectRef; readonly keys: KeyDiff } & (
  | { readonly action: 'create'; readonly object: Draft<DataObject> }
  | { readonly action: 'recreate'; readonly live: Target; readonly object: Draft<DataObject> }
  | { readonly action: 'patch'; readonly live: Target; readonly patch: { metadata?: object } }
  | { readonly action: 'delete'; readonly live: Target }
);

const NO_KEYS: KeyDiff = { added: [], changed: [], removed: [] };

/** The write that brings `live` to what is desired, why there may be none, or nothing if it is there already. */
export function planWrite(
  owner: HSMSecret,
  desired: Desired,
  live: Target | undefined,
  rivals: Rivals,
): Write | Verdict | undefined {
  const { kind, name, whole, annotations } = desired;
  const refusal = refusalToWrite(owner, desired, live, rivals);
  if (refusal) return refusal;

  const isCreatedByUs = whole !== undefined || !live || isOurConfigMap(owner, live);
  const labels = isCreatedByUs ? { ...desired.labels, [MANAGED_BY.label]: MANAGED_BY.value } : desired.labels;
  const previous = claimsOn(live).get(owner.metadata.name);
  const keys = diffData(desired, live, previous);
  // Garbage collection would take the keys of others along with ours.
  const holdsOnlyOurs = live?.digests
    .keys()
    .every((key) => desired.data.has(key) || keys.removed.includes(key));
  const isOwned =
    isCreatedByUs && owner.spec.deletionPolicy === 'Delete' && (!!whole || holdsOnlyOurs !== false);
  const claim = {
    keys: whole ? undefined : [...desired.data.keys()].toSorted(),
    labels: namesOf(labels),
    annotations: namesOf(annotations),
    immutable: whole?.immutable || undefined,
  };
  const metadataWith = ({ source, version }: Desired['origin'] = {}) => ({
    ...markings(owner, live, rivals, { labels, annotations }, { ...claim, source, version }),
    ownerReferences: ownerReferences(owner, live, isOwned, kind),
  });
  const ref = { namespace: owner.metadata.namespace, name };
  const write = { kind, ref, keys };
  const draft = () => ({
    metadata: { ...ref, ...metadataWith(desired.origin) },
    type: whole?.type,
    immutable: whole?.immutable || undefined,
    ...encode(kind, [...desired.data]),
  });
  if (!live) return { ...write, action: 'create', object: draft() };

  const isFrozen = live.immutable === true && hasChanges(keys);
  if (isFrozen && !whole) return conflict(desired, 'is immutable. Replace it with one that is not');
  const mustThaw = live.immutable && previous?.immutable && !whole?.immutable;
  if (whole && (isFrozen || mustThaw || live.type !== whole.type)) {
    return { ...write, action: 'recreate', live, object: draft() };
  }

  // A new version alone is no reason to write: it is recorded along with a real change.
  const mustFreeze = whole?.immutable && !live.immutable;
  if (!hasChanges(keys) && !mustFreeze && !metadataPatch(live, metadataWith(previous))) return undefined;
  const metadata = metadataPatch(live, metadataWith(desired.origin));
  // That copy would outlive every rotation, in sight of whoever may read the Secret's metadata.
  const mustScrub = whole && live.hasAppliedValues;
  const patch = {
    metadata: mustScrub
      ? { ...metadata, annotations: { ...metadata?.annotations, [LAST_APPLIED]: null } }
      : metadata,
    immutable: mustFreeze || undefined,
    ...dataPatch(kind, keys, desired.data),
  };
  return { ...write, action: 'patch', live, patch };
}

function refusalToWrite(
  owner: HSMSecret,
  desired: Desired,
  live: Target | undefined,
  rivals: Rivals,
): Verdict | undefined {
  const { kind, name, whole } = desired;
  if (FORBIDDEN_SECRET_TYPES.includes(whole?.type ?? live?.type ?? '')) {
    return verdict(
      'InvalidSecret',
      `Secret ${name} would be a credential for the cluster. Use another type.`,
    );
  }
  if (!live) {
    if (whole || kind === 'ConfigMap') return undefined;
    return verdict(
      'TargetNotFound',
      `Secret ${name} does not exist, and creationPolicy Merge never creates one.`,
    );
  }
  const objection = whole
    ? objectionToOwning(owner, live, rivals)
    : objectionToSharing(owner, live, desired, rivals);
  if (objection) return conflict(desired, objection);
  if (!live.metadata.deletionTimestamp) return undefined;
  return verdict('SyncFailed', `${kind} ${name} is being deleted, and waits for its finalizers.`);
}

function conflict({ kind, name }: Desired, objection: string): Verdict {
  return verdict(`${kind}Conflict`, `${kind} ${name} ${objection}.`);
}

/** The write that takes away what `owner` has put in `live`, if that is still its own to take. */
export function planRemoval(owner: HSMSecret, live: Target, rivals: Rivals): Write | undefined {
  const claim = claimsOn(live).get(owner.metadata.name);
  const write = { kind: live.kind, ref: live.metadata, live };
  if (live.metadata.deletionTimestamp) return undefined;
  if (!claim?.keys) {
    const isInherited =
      owner.spec.creationPolicy !== 'Merge' && claimsOn(live).size === 0 && isLabelledFor(owner, live);
    const isOurs = claim !== undefined || isOwnedBy(owner, live) || isInherited;
    if (live.kind !== 'Secret' || !isOurs || rivals.size > 0 || otherController(owner, live))
      return undefined;
    return { ...write, action: 'delete', keys: { ...NO_KEYS, removed: [...live.digests.keys()] } };
  }
  if (!mayShare(owner, live)) return undefined;
  const keys = { ...NO_KEYS, removed: claim.keys.filter((key) => live.digests.has(key)) };
  if (isOurConfigMap(owner, live) && keys.removed.length === live.digests.size) {
    return { ...write, action: 'delete', keys };
  }
  const metadata = metadataPatch(live, {
    ...markings(owner, live, rivals, { labels: {}, annotations: {} }, undefined),
    ownerReferences: ownerReferences(owner, live, false, live.kind),
  });
  return { ...write, action: 'patch', keys, patch: { metadata, ...dataPatch(live.kind, keys, new Map()) } };
}

/** The write that lets `live` outlast `owner`. */
export function planDisowning(owner: HSMSecret, live: Target): Write | undefined {
  if (!isOwnedBy(owner, live)) return undefined;
  const patch = { metadata: { ownerReferences: ownerReferences(owner, live, false, live.kind) } };
  return { action: 'patch', kind: live.kind, ref: live.metadata, live, keys: NO_KEYS, patch };
}

function namesOf(values: object): string[] | undefined {
  const names = Object.keys(values).toSorted();
  return names.length > 0 ? names : undefined;
}

function diffData(desired: Desired, live: Target | undefined, previous: Claim | undefined): KeyDiff {
  const keys = [...desired.data.keys()].toSorted();
  if (!live) return { ...NO_KEYS, added: keys };
  const digests = digestsOf(desired.data);
  const ours = desired.whole ? [...live.digests.keys()] : (previous?.keys ?? []);
  return {
    added: keys.filter((key) => !live.digests.has(key)),
    changed: keys.filter((key) => live.digests.has(key) && live.digests.get(key) !== digests.get(key)),
    removed: ours.filter((key) => live.digests.has(key) && !digests.has(key)),
  };
}

function encode(kind: TargetKind, values: readonly (readonly [string, Buffer])[]) {
  const as = (encoding: BufferEncoding, entries: typeof values) =>
    Object.fromEntries(entries.map(([key, value]) => [key, value.toString(encoding)]));
  if (kind === 'Secret') return { data: as('base64', values) };
  const { text = [], binary = [] } = Object.groupBy(values, ([, value]) =>
    isUtf8(value) ? 'text' : 'binary',
  );
  return { data: as('utf8', text), binaryData: as('base64', binary) };
}

function dataPatch(kind: TargetKind, keys: KeyDiff, data: ReadonlyMap<string, Buffer>): object {
  const written = new Set([...keys.added, ...keys.changed]);
  const encoded = encode(
    kind,
    [...data].filter(([key]) => written.has(key)),
  );
  // A changed key of a ConfigMap can move between `data` and `binaryData`.
  const cleared = Object.fromEntries([...keys.removed, ...keys.changed].map((key) => [key, null]));
  return Object.fromEntries(
    Object.entries(encoded).map(([field, values]) => [field, { ...cleared, ...values }]),
  );
}
