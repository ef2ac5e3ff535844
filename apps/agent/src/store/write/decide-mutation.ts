import {
  Metadata,
  Refusal,
  type Entry,
  type Mutation,
  type Put,
  type Refused,
  type Version,
} from '@hsm/protocol/secret';
import { syncTimestamp, withoutSyncLabels } from '@hsm/protocol/sync-labels';
import type { PathState } from '../contents.ts';
import { compareVersions, sameContent, type Content, type Revision } from '../revision.ts';
import { checkMutation, checkSize, refuse } from './check-mutation.ts';

/** Bounds an entry's size. Losing an old ancestor can only show a conflict that is not one. */
const MAX_ANCESTORS = 64;

export interface Facts {
  readonly held: PathState | undefined;
  /** Some page cannot be read, so a path that is not held is unknown. */
  readonly damaged: boolean;
  /** Plain objects for this path remain beside its sealed entry. */
  readonly hasOlderObjects: boolean;
  /** The least version that is new to this token. */
  readonly next: Version;
}

export type Decision =
  | { readonly kind: 'refuse'; readonly refused: Refused }
  | { readonly kind: 'keep' }
  | { readonly kind: 'store'; readonly current: Revision; readonly previous?: Revision }
  | { readonly kind: 'forget'; readonly version: Version };

const KEEP: Decision = { kind: 'keep' };
const no = (reason: Refusal, message: string): Decision => ({
  kind: 'refuse',
  refused: refuse(reason, message),
});
const UNKNOWN = no(
  Refusal.UNKNOWN_STATE,
  'an unreadable page may hold this path; repair the token or accept the loss first',
);

export function decideMutation(mutation: Mutation, facts: Facts): Decision {
  const { held } = facts;
  const refused = checkMutation(mutation, held);
  if (refused) return { kind: 'refuse', refused };
  const unmet = checkExpectation(mutation, facts);
  if (unmet) return unmet;

  const { change, supersedes } = mutation;
  switch (change?.$case) {
    case 'put':
      return put(change.value, supersedes, facts);
    case 'rollback':
      if (held?.previous) return succeed(held.previous, supersedes, facts);
      return isUnknown(facts) ? UNKNOWN : no(Refusal.NOT_FOUND, 'the token holds no previous version of it');
    case 'copy':
      return copy(change.value, facts);
    case 'dropTombstone':
      if (!held) return KEEP;
      if (!held.current.deleted) return no(Refusal.VERSION_CONFLICT, 'it is not deleted');
      return facts.damaged || facts.hasOlderObjects
        ? KEEP
        : { kind: 'forget', version: held.current.version };
    default:
      return succeed(undefined, supersedes, facts);
  }
}

function isUnknown({ held, damaged }: Facts): boolean {
  return damaged && !held;
}

function checkExpectation({ expect, change }: Mutation, facts: Facts): Decision | undefined {
  if (!expect?.value) return undefined;
  // A copy keeps its version, so it cannot outrank a newer one in a page that becomes readable again.
  if (isUnknown(facts) && change?.$case !== 'copy') return UNKNOWN;
  const current = facts.held?.current;
  if (expect.$case === 'expectAbsent') {
    return current && !current.deleted ? no(Refusal.VERSION_CONFLICT, 'it already exists') : undefined;
  }
  return current && compareVersions(current.version, expect.value) === 0
    ? undefined
    : no(Refusal.VERSION_CONFLICT, 'it does not have the expected version');
}

function put({ data, merge, removeKeys, metadata }: Put, supersedes: Version[], facts: Facts): Decision {
  const { held } = facts;
  const live = held?.current.deleted ? undefined : held?.current;
  const newMetadata = metadata ? Metadata.create(metadata) : (live?.metadata ?? Metadata.create());
  if (!merge) return succeed({ data, metadata: newMetadata }, supersedes, facts);

  if (isUnknown(facts)) return UNKNOWN;
  if (held?.fault) return no(Refusal.UNKNOWN_STATE, `it can be replaced but not merged into: ${held.fault}`);
  if (!live && (data.size === 0 || removeKeys.length > 0)) return no(Refusal.NOT_FOUND, 'it does not exist');
  const missing = removeKeys.find((key) => !live?.data.has(key));
  if (missing !== undefined) return no(Refusal.NOT_FOUND, `it has no key ${JSON.stringify(missing)}`);
  const merged = new Map([...(live?.data ?? []), ...data]);
  for (const key of removeKeys) merged.delete(key);
  return succeed(merged.size > 0 ? { data: merged, metadata: newMetadata } : undefined, supersedes, facts);
}

/** Makes a new version with this content, or a tombstone, unless the token already says as much. */
function succeed(wanted: Content | undefined, supersedes: Version[], facts: Facts): Decision {
  const { held, next } = facts;
  const lineage = held ? [held.current.version, ...held.current.ancestors] : [];
  const covered = supersedes.every((version) =>
    lineage.some(({ writer, clock }) => writer === version.writer && clock >= version.clock),
  );
  const content = wanted && ownContent(wanted);
  if (covered && !held?.fault && !isUnknown(facts)) {
    const live = held?.current.deleted ? undefined : held?.current;
    if (live && content ? sameContent(ownContent(live), content) : live === content) return KEEP;
  }

  const ancestors = newestByWriter([...lineage, ...supersedes]);
  // The predecessor orders its tombstones by time, at version 0.
  const floor = Math.max(
    held ? syncTimestamp(held.current.metadata) : 0,
    ...ancestors.map(({ clock }) => clock),
  );
  const version = { writer: next.writer, clock: Math.max(next.clock, floor + 1) };
  const empty = { data: new Map(), metadata: Metadata.create() };
  return store({ ...(content ?? empty), version, ancestors, deleted: !content }, held);
}

/** A version of ours carries none of the predecessor's bookkeeping. */
function ownContent({ data, metadata, chunks }: Content): Content {
  const own = withoutSyncLabels(metadata);
  return { data, metadata: own, chunks: own.labels.size === metadata.labels.size ? chunks : undefined };
}

function copy(entry: Entry, { held }: Facts): Decision {
  const current: Revision = {
    version: entry.version ?? { clock: 0, writer: 0 },
    ancestors: newestByWriter(entry.ancestors),
    deleted: entry.deleted,
    data: entry.data,
    metadata: Metadata.create(entry.metadata),
  };
  if (!held) return store(current, held);
  const order = compareVersions(current.version, held.current.version);
  if (order === 0 && !held.fault && sameContent(current, held.current)) return KEEP;
  // The predecessor's versions restart after a delete and stand still when a key is edited by hand.
  const repairs = order === 0 && (held.fault !== undefined || current.version.writer === 0);
  if (order > 0 || held.plain || repairs) return store(current, held);
  return no(Refusal.VERSION_CONFLICT, 'the token holds a version that is not older than the copy');
}

function store(current: Revision, held: PathState | undefined): Decision {
  const refused = checkSize(current);
  if (refused) return { kind: 'refuse', refused };
  if (current.deleted || !held || held.current.deleted) return { kind: 'store', current };
  // A version that only settles a conflict or repairs a copy must not push out the one to roll back to.
  const keepsPrevious = held.fault !== undefined || sameContent(current, held.current);
  const previous = keepsPrevious ? held.previous : held.current;
  const worthKeeping = previous && !checkSize(previous) && !sameContent(previous, current);
  return { kind: 'store', current, previous: worthKeeping ? previous : undefined };
}

function newestByWriter(versions: readonly Version[]): Version[] {
  const newest = new Map(
    versions.toSorted(compareVersions).map(({ clock, writer }) => [writer, { clock, writer }]),
  );
  return [...newest.values()]
    .toSorted(compareVersions)
    .slice(-MAX_ANCESTORS)
    .toSorted((a, b) => a.writer - b.writer);
}
