import type { Entry } from '@hsm/protocol/page';
import type { DataObject } from '../card/card.ts';
import { readPlain, type PlainSecret } from './plain/read-plain.ts';
import type { Revision } from './revision.ts';
import { chunkIds, decodeRevision } from './sealed/page-codec.ts';
import { findReplaced } from './sealed/plain-digests.ts';
import { readSealed, type Sealed } from './sealed/read-sealed.ts';
import { isForeign, type StoredObject } from './stored-object.ts';

export interface PathState {
  readonly current: Revision;
  readonly previous?: Revision;
  readonly plain: boolean;
  readonly fault?: string;
}

/** Something that may hold any path's entry, and is not among the objects that the token shows. */
export interface Unseen {
  readonly kind: 'missing-page' | 'hidden-objects';
  readonly label: string;
}

/** What a token's objects amount to. A pure function of them, so recovery needs no state of its own. */
export interface Contents {
  readonly objects: readonly StoredObject[];
  readonly sealed: Sealed;
  readonly paths: ReadonlyMap<string, PathState>;
  /** Plain objects that no entry replaces. Under a sealed path they are a conflict. */
  readonly plain: ReadonlyMap<string, PlainSecret>;
  /** Plain objects that an entry replaces, by its path. */
  readonly replacedPlain: ReadonlyMap<string, readonly DataObject[]>;
  /** Objects that may hold any path's entry and cannot be read. */
  readonly damage: readonly (StoredObject | Unseen)[];
  readonly highestClock: number;
}

export function readContents(objects: readonly StoredObject[], unseen: readonly Unseen[]): Contents {
  const sealed = readSealed(objects);
  const unreadable = objects.filter(
    (object) =>
      object.kind === 'newer' ||
      object.kind === 'missing-key' ||
      (object.kind === 'damaged-page' && !sealed.replaced.has(object.id)),
  );
  const damage = [...unreadable, ...unseen];
  if (damage.length === 0 && sealed.pathCount < sealed.leastPaths)
    damage.push({ kind: 'missing-page', label: '(missing)' });
  const paths = new Map<string, PathState>();
  const digests = new Map<string, Buffer>();
  for (const [path, entry] of sealed.winners) {
    if (!entry.forgotten) paths.set(path, stateOf(entry, sealed));
    const named = entry.plainDigestChunks ? sealed.gather(entry.plainDigestChunks) : entry.plainDigests;
    if (named?.length) digests.set(path, named);
  }

  const plainObjects = objects.filter(({ kind }) => kind === 'plain');
  const replacedPlain = findReplaced(digests, plainObjects);
  const replaced = new Set([...replacedPlain.values()].flat());
  const plain = readPlain(plainObjects.filter((object) => !replaced.has(object)));
  for (const [path, secret] of plain) {
    if (!secret.revision || paths.has(path)) continue;
    // Another application's objects outlive the write that replaces them, so they may be out of date.
    const doubt =
      damage.length > 0 && secret.objects.some(isForeign)
        ? 'an unreadable page may hold a newer version'
        : undefined;
    paths.set(path, { current: secret.revision, plain: true, fault: secret.fault ?? doubt });
  }

  let highestClock = sealed.pages.at(-1)?.page.clock ?? 0;
  for (const { current } of paths.values()) highestClock = Math.max(highestClock, current.version.clock);
  return { objects, sealed, paths, plain, replacedPlain, damage, highestClock };
}

// Entries outlive many readings of the token, and one that spans chunks is costly to put together.
const states = new WeakMap<Entry, { readonly chunksSeen: string; readonly state: PathState }>();

function stateOf(entry: Entry, { chunks, gather }: Sealed): PathState {
  const chunksSeen = chunkIds(entry)
    .map((id) => chunks.get(id)?.length)
    .join();
  const known = states.get(entry);
  if (known?.chunksSeen === chunksSeen) return known.state;

  const current = decodeRevision(entry, gather);
  const previous = entry.previous && decodeRevision(entry.previous, gather);
  const state = {
    current: current.revision,
    previous: previous?.whole ? previous.revision : undefined,
    plain: false,
    fault: current.whole ? undefined : 'part of it is damaged or missing; write it again, or roll it back',
  };
  states.set(entry, { chunksSeen, state });
  return state;
}
