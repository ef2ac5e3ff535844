import { OPT_IN } from '@hsm/api/resources/delivery-fields';
import type { HSMPushSecret } from '@hsm/api/resources/hsm-push-secret';
import { secretNameOf } from '@hsm/api/resources/hsm-secret';
import { GROUP } from '@hsm/api/resources/kind';
import { Metadata } from '@hsm/protocol/secret';
import { hasOptedIn, type Rivals } from '../../delivery/ownership.ts';
import { selectKeys } from '../../delivery/select-keys.ts';
import { valuesOf, type DataObject } from '../../delivery/target.ts';
import { listed, verdict, type Verdict } from '../../delivery/verdict.ts';
import type { Change, SecretInfo, StoredSecret } from '../../vault/vault.ts';

/** A stored label with the UID of the resource that created the path, or last overwrote it. */
const PUSHED_BY = `${GROUP}/pushed-by`;

export const pusherOf = ({ metadata }: Pick<SecretInfo, 'metadata'>) => metadata.labels.get(PUSHED_BY);

interface Offer {
  readonly data: ReadonlyMap<string, Buffer>;
  /** Those of its keys that an HSMSecret puts in the source. */
  readonly replicas: readonly string[];
}

/** What a resource would store. Never the source's type or annotations, which could make it a credential again. */
export function offerOf(
  resource: HSMPushSecret,
  source: DataObject | undefined,
  claims: Rivals,
): Offer | Verdict {
  const name = secretNameOf(resource);
  if (!source) return verdict('SourceNotReady', `Secret ${name} does not exist.`);
  if (!hasOptedIn(source, 'push')) {
    return verdict('PushNotAllowed', `Secret ${name} has not opted in. Annotate it ${OPT_IN.push}=true.`);
  }
  const values = valuesOf('Secret', source);
  const isUnfilled = source.type === 'kubernetes.io/service-account-token' && !values.get('token')?.length;
  if (isUnfilled || values.values().every((value) => value.length === 0)) {
    return verdict('SourceNotReady', `Secret ${name} has not been filled in yet.`);
  }

  const selection =
    resource.spec.keys ?? [...values.keys()].map((key) => ({ key, as: key, optional: false }));
  const { selected, missing } = selectKeys(values, selection);
  if (missing.length > 0 || selected.size === 0) {
    const keys = missing.length > 0 ? missing : selection.map(({ key }) => key);
    return verdict('KeyNotFound', `Secret ${name} has no key ${listed(keys)}. Add it, or change spec.keys.`);
  }
  const isDelivered = (key: string) => claims.values().some(({ keys }) => keys?.includes(key) ?? true);
  const replicas = selection.filter(({ key }) => values.has(key) && isDelivered(key));
  return { data: selected, replicas: replicas.map(({ key, as = key }) => as) };
}

/** The write that stores an offer, why there may be none, or nothing if the token has it already. */
export function planPush(
  resource: HSMPushSecret,
  path: string,
  offer: Offer,
  stored: Pick<StoredSecret, 'data' | 'metadata' | 'version'> | undefined,
  /** Another resource that pushed this path and still does. */
  rival: string | undefined,
): Change | Verdict | undefined {
  const { metadata, spec } = resource;
  const isOurs = stored && pusherOf(stored) === metadata.uid;
  const mayWrite = !stored || isOurs || (spec.overwrite && !rival);
  const merge = spec.deletionPolicy === 'Retain';
  const differing = [...offer.data]
    .filter(([key, value]) => !stored?.data.get(key)?.equals(value))
    .map(([key]) => key);
  const hasSurplus = !merge && isOurs && offer.replicas.length === 0 && stored.data.size > offer.data.size;
  if (stored && differing.length === 0 && !hasSurplus) return undefined;

  // An HSMSecret undoes each change to its keys, so pushing one would send old and new round for ever.
  const circular = differing.filter((key) => offer.replicas.includes(key));
  if (circular.length > 0) {
    return verdict(
      'SourceNotReady',
      `An HSMSecret writes ${listed(circular)} in Secret ${secretNameOf(resource)}, and a delivered key is never pushed.`,
    );
  }
  if (!mayWrite) {
    const fix = rival
      ? 'Another HSMPushSecret writes it, so choose another path.'
      : 'Restore the Secret from it, choose another path, or set spec.overwrite to replace it.';
    return verdict(
      'PathConflict',
      `The token holds other data at ${path}, which this resource did not create. ${fix}`,
    );
  }
  const labels = new Map(stored?.metadata.labels).set(PUSHED_BY, metadata.uid);
  return {
    path,
    expect: stored ? { version: stored.version } : 'absent',
    action: {
      kind: 'put',
      data: new Map(offer.data),
      merge: merge || offer.replicas.length > 0,
      removeKeys: [],
      metadata: { ...(stored?.metadata ?? Metadata.create()), labels },
    },
  };
}
