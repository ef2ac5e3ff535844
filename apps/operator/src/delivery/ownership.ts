import { hash } from 'node:crypto';
import { OPT_IN } from '@hsm/api/resources/delivery-fields';
import { storedPathOf, type HSMSecret } from '@hsm/api/resources/hsm-secret';
import type { KubeObject } from '@hsm/runtime/kube/kind';
import { claimsOn, isManaged, MANAGED_BY, type Claim, type Target } from './target.ts';
import { listed } from './verdict.ts';

const PATH_LABEL = 'hsm-path';

export function isLabelValue(text: string): boolean {
  return text.length <= 63 && /^([A-Za-z0-9]([\w.-]*[A-Za-z0-9])?)?$/.test(text);
}

/** The text itself if a label can hold it; otherwise a readable start, and a hash to keep it distinct. */
export function asLabelValue(text: string): string {
  if (isLabelValue(text)) return text;
  const start = text.replaceAll('/', '_').replace(/^[_.-]+/, '');
  return [start.slice(0, 52), hash('sha256', text).slice(0, 10)].filter(Boolean).join('-');
}

export function identifyingLabels(path: string): Record<string, string> {
  return { [MANAGED_BY.label]: MANAGED_BY.value, [PATH_LABEL]: asLabelValue(path) };
}

export function hasOptedIn({ metadata }: KubeObject, to: keyof typeof OPT_IN): boolean {
  return metadata.annotations?.[OPT_IN[to]] === 'true';
}

/** By name, so that a resource that is deleted and made again takes its Secret back. */
export function refersTo(owner: HSMSecret) {
  return (reference: { apiVersion: string; kind: string; name: string }) =>
    reference.apiVersion === owner.apiVersion &&
    reference.kind === owner.kind &&
    reference.name === owner.metadata.name;
}

export function isOwnedBy(owner: HSMSecret, { metadata }: KubeObject): boolean {
  return metadata.ownerReferences?.some(refersTo(owner)) ?? false;
}

/** The predecessor marked a Secret that it overwrote with these labels and nothing else. */
export function isLabelledFor(owner: HSMSecret, secret: Target): boolean {
  return isManaged(secret) && secret.metadata.labels?.[PATH_LABEL] === asLabelValue(storedPathOf(owner));
}

export function otherController(owner: HSMSecret, { metadata }: Target) {
  return metadata.ownerReferences?.find((reference) => reference.controller && !refersTo(owner)(reference));
}

/** A ConfigMap that some HSMSecret created, which any other may add keys to. */
export function isOurConfigMap(owner: HSMSecret, target: Target): boolean {
  return (
    target.kind === 'ConfigMap' &&
    (isOwnedBy(owner, target) || (isManaged(target) && claimsOn(target).size > 0))
  );
}

/** The claims of other HSMSecrets that still write to the object. */
export type Rivals = ReadonlyMap<string, Claim>;

/** Why `owner` may not have the whole of an existing Secret, or nothing if it may. */
export function objectionToOwning(owner: HSMSecret, secret: Target, rivals: Rivals): string | undefined {
  const controller = otherController(owner, secret);
  if (controller) return `belongs to ${controller.kind} ${controller.name}. Choose another secretName`;
  if (rivals.size > 0)
    return `is written by HSMSecret ${listed([...rivals.keys()])}. Choose another secretName`;
  const claim = claimsOn(secret).get(owner.metadata.name);
  if (isOwnedBy(owner, secret) || (claim && !claim.keys) || isLabelledFor(owner, secret)) return undefined;
  if (owner.spec.creationPolicy === 'Adopt' && hasOptedIn(secret, 'adopt')) return undefined;
  return (
    'exists and is not ours. Choose another secretName, ' +
    `or set creationPolicy Adopt and annotate it ${OPT_IN.adopt}=true to replace its data`
  );
}

export function mayShare(owner: HSMSecret, target: Target): boolean {
  return hasOptedIn(target, 'merge') || isOurConfigMap(owner, target);
}

export interface Share {
  readonly data: ReadonlyMap<string, unknown>;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
}

/** Why `owner` may not set its share of an existing object, or nothing if it may. */
export function objectionToSharing(
  owner: HSMSecret,
  target: Target,
  share: Share,
  rivals: Rivals,
): string | undefined {
  if (!mayShare(owner, target)) return `has not opted in to sharing. Annotate it ${OPT_IN.merge}=true`;
  for (const [name, claim] of rivals) {
    if (!claim.keys) return `belongs to HSMSecret ${name}. Use creationPolicy Merge in both`;
    const disputed = (field: 'labels' | 'annotations') =>
      (claim[field] ?? []).filter(
        (key) => Object.hasOwn(share[field], key) && share[field][key] !== target.metadata[field]?.[key],
      );
    const taken = [
      ...claim.keys.filter((key) => share.data.has(key)),
      ...disputed('labels'),
      ...disputed('annotations'),
    ];
    if (taken.length > 0) return `gets ${listed(taken)} from HSMSecret ${name}. Leave it to one of the two`;
  }
  return undefined;
}
