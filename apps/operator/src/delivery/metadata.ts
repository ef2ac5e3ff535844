import { isDeepStrictEqual } from 'node:util';
import type { HSMSecret } from '@hsm/api/resources/hsm-secret';
import { refersTo, type Rivals } from './ownership.ts';
import { CLAIMS_ANNOTATION, claimsOn, type Claim, type Target, type TargetKind } from './target.ts';

type Strings = Readonly<Record<string, string>>;
type OwnerReferences = NonNullable<Target['metadata']['ownerReferences']>;

/** The object's labels and annotations, with those that `owner` set before replaced by the wanted ones. */
export function markings(
  owner: HSMSecret,
  live: Target | undefined,
  rivals: Rivals,
  wanted: { labels: Strings; annotations: Strings },
  claim: Claim | undefined,
): { labels: Strings; annotations: Strings } {
  const previous = claimsOn(live).get(owner.metadata.name);
  const merged = (field: 'labels' | 'annotations') => {
    const isOnlyOurs = (name: string) =>
      previous?.[field]?.includes(name) && !rivals.values().some((rival) => rival[field]?.includes(name));
    const kept = Object.entries(live?.metadata[field] ?? {}).filter(
      ([name]) => name !== CLAIMS_ANNOTATION && !isOnlyOurs(name),
    );
    return { ...Object.fromEntries(kept), ...wanted[field] };
  };
  const claims = [...rivals, ...(claim ? [[owner.metadata.name, claim] as const] : [])];
  const record = JSON.stringify(Object.fromEntries(claims.toSorted(([a], [b]) => (a < b ? -1 : 1))));
  return {
    labels: merged('labels'),
    annotations: { ...merged('annotations'), ...(claims.length > 0 && { [CLAIMS_ANNOTATION]: record }) },
  };
}

/** The object's owner references, with or without one to `owner`. */
export function ownerReferences(
  owner: HSMSecret,
  live: Target | undefined,
  isOwned: boolean,
  kind: TargetKind,
): OwnerReferences {
  const existing = live?.metadata.ownerReferences ?? [];
  const others = existing.filter((reference) => !refersTo(owner)(reference));
  if (!isOwned) return others;
  const { name, uid } = owner.metadata;
  // Several resources can own one ConfigMap, and only one could be its controller.
  const controller = kind === 'Secret' || undefined;
  if (existing.some((reference) => reference.uid === uid && (reference.controller || !controller))) {
    return existing;
  }
  return [...others, { apiVersion: owner.apiVersion, kind: owner.kind, name, uid, controller }];
}

/** The merge patch that gives an object the wanted metadata, or nothing if it has it. */
export function metadataPatch(
  { metadata }: Target,
  wanted: { labels: Strings; annotations: Strings; ownerReferences: OwnerReferences },
): Partial<Record<keyof typeof wanted, object>> | undefined {
  const difference = (field: 'labels' | 'annotations') => {
    const [before, after] = [metadata[field] ?? {}, wanted[field]];
    const entries = [
      ...Object.entries(after).filter(([name, value]) => before[name] !== value),
      ...Object.keys(before).flatMap((name) => (Object.hasOwn(after, name) ? [] : [[name, null] as const])),
    ];
    return entries.length > 0 ? Object.fromEntries<string | null>(entries) : undefined;
  };
  const sameOwners = isDeepStrictEqual(metadata.ownerReferences ?? [], wanted.ownerReferences);
  const patch = {
    labels: difference('labels'),
    annotations: difference('annotations'),
    ownerReferences: sameOwners ? undefined : wanted.ownerReferences,
  };
  return Object.values(patch).some(Boolean) ? patch : undefined;
}
