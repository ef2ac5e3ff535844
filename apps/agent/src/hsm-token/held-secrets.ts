import { Metadata, type Entry } from '@hsm/protocol/secret';
import { checkPath } from '@hsm/terminal/check-path';
import { Failure } from '@hsm/terminal/failure';
import { count } from '@hsm/terminal/output';
import type { Held, Store } from '../store/store.ts';

/** The secrets that are not deleted, sorted by path. */
export function liveSecrets(store: Store, prefix = ''): [string, Held][] {
  return [...store.secrets]
    .filter(([path, { current }]) => !current.deleted && path.startsWith(prefix))
    .toSorted(([a], [b]) => (a < b ? -1 : 1));
}

/** Why the token may hold more than can be seen, if it may. */
export function incompleteness(store: Store): string | undefined {
  const { damage } = store.status();
  if (damage.length === 0) return undefined;
  return `${count(damage.length, 'object')} cannot be read and may hold more secrets. Run hsm-token verify.`;
}

/** A secret that exists, whether or not it can be served. */
export function findSecret(store: Store, path: string): Held {
  const held = store.secrets.get(path);
  if (held && !held.current.deleted) return held;
  checkPath(path);
  const doubt = held ? undefined : incompleteness(store);
  if (doubt) throw new Failure('failed', `${path} was not found, but ${doubt}`);
  throw new Failure('notFound', `There is no secret at ${path}.`);
}

export function metadataDocument({ metadata = Metadata.create() }: Entry) {
  return { ...metadata, labels: Object.fromEntries(metadata.labels) };
}

/** When a version was made. The predecessor's versions are not times. */
export function writtenAt({ version }: Entry): string | undefined {
  return version?.writer ? new Date(version.clock).toJSON() : undefined;
}
