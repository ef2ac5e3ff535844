import { Entry, Page, type Chunks } from '@hsm/protocol/page';
import { Metadata, type Version } from '@hsm/protocol/secret';
import type { Content, Revision } from '../revision.ts';
import { CIPHER_OVERHEAD, MAX_OBJECT_BYTES } from './page-key.ts';
import { newPageId } from './page-label.ts';

const CLOCK_BYTES = 9;
const LEAST_PATHS_BYTES = 4;
export const REPLACED_ID_BYTES = 10;
/** Every page keeps room to name this many others. */
export const RESERVED_IDS = 3;
export const PAGE_OVERHEAD =
  CIPHER_OVERHEAD + CLOCK_BYTES + LEAST_PATHS_BYTES + RESERVED_IDS * REPLACED_ID_BYTES;
/** The most that a page's entries may weigh together. */
export const PAGE_CAPACITY = MAX_OBJECT_BYTES - PAGE_OVERHEAD;

const ENTRY_FRAME_BYTES = 3;
const PARENT_CLOCK_BYTES = 7;
const MAX_INLINE_DIGEST_BYTES = 256;

/** Bytes to be written as chunks, by id. */
export type NewChunks = Map<string, Buffer>;
/** Reads chunks back. Undefined when one is missing or damaged. */
export type Gather = (chunks: Chunks) => Buffer | undefined;

export function encodePage(
  clock: number,
  replaces: readonly string[],
  entries: Entry[],
  leastPaths = 0,
): Uint8Array {
  return Page.encode({
    clock,
    replaces: replaces.map((id) => Buffer.from(id, 'hex')),
    entries,
    leastPaths,
  }).finish();
}

/** Undefined for bytes that are not a page. */
export function decodePage(plaintext: Uint8Array): Page | undefined {
  try {
    const page = Page.decode(plaintext);
    return page.entries.every((entry) => entry.path !== '' && isPaired(entry)) ? page : undefined;
  } catch {
    return undefined;
  }
}

function isPaired(entry: Entry): boolean {
  return entry.keys.length === entry.values.length && (!entry.previous || isPaired(entry.previous));
}

const weights = new WeakMap<Entry, number>();

/** The room that an entry takes in a page, with enough in hand to rotate it to a value of the same size. */
export function weigh(entry: Entry): number {
  let weight = weights.get(entry);
  if (weight === undefined) {
    const inHand = entry.deleted || entry.parentClock > 0 ? 0 : PARENT_CLOCK_BYTES;
    weight = Entry.encode(entry).finish().length + ENTRY_FRAME_BYTES + inHand;
    weights.set(entry, weight);
  }
  return weight;
}

export function weighAll(entries: readonly Entry[]): number {
  return entries.reduce((sum, entry) => sum + weigh(entry), 0);
}

const stripped = new WeakMap<Entry, Entry>();

export function withoutPrevious(entry: Entry): Entry {
  if (!entry.previous) return entry;
  const result = stripped.get(entry) ?? { ...entry, previous: undefined };
  stripped.set(entry, result);
  return result;
}

const NO_CHUNKS: readonly string[] = [];

/** The ids of all the chunks that an entry needs. */
export function chunkIds({ contentChunks, previous, plainDigestChunks }: Entry): readonly string[] {
  // Each write asks this of every entry, and few have any.
  if (!contentChunks && !previous?.contentChunks && !plainDigestChunks) return NO_CHUNKS;
  return [contentChunks, previous?.contentChunks, plainDigestChunks].flatMap(
    (chunks) => chunks?.id.toString('hex') ?? [],
  );
}

export interface EntryParts {
  readonly path: string;
  readonly current: Revision;
  readonly previous?: Revision;
  readonly forgotten?: boolean;
  readonly plainDigests: Buffer;
}

/** Makes an entry that fits a page, moving what does not into `newChunks`. */
export function encodeEntry(parts: EntryParts, newChunks: NewChunks): Entry {
  const { path, current, previous, forgotten = false, plainDigests } = parts;
  const spill = (bytes: Uint8Array): Chunks => {
    const id = newPageId();
    newChunks.set(id, Buffer.from(bytes));
    return { id: Buffer.from(id, 'hex'), size: bytes.length };
  };
  const spillContent = (entry: Entry): Entry => {
    if (entry.contentChunks) return entry;
    const { keys, values, metadata } = entry;
    const contentChunks = spill(Entry.encode({ ...Entry.create(), keys, values, metadata }).finish());
    return { ...entry, keys: [], values: [], metadata: undefined, contentChunks };
  };

  const parent = current.ancestors.find(
    ({ writer, clock }) => writer === current.version.writer && clock > 0,
  );
  let entry: Entry = {
    ...encodeContent(current),
    path,
    parentClock: parent?.clock ?? 0,
    otherAncestors: current.ancestors.filter((ancestor) => ancestor !== parent),
    deleted: current.deleted,
    forgotten,
    ...(plainDigests.length > MAX_INLINE_DIGEST_BYTES
      ? { plainDigestChunks: spill(plainDigests) }
      : { plainDigests }),
  };
  if (weigh(entry) > PAGE_CAPACITY) entry = spillContent(entry);
  if (!previous) return entry;

  const inline = encodeContent(previous);
  const together = { ...entry, previous: inline };
  if (weigh(together) <= PAGE_CAPACITY) return together;
  const apart = { ...entry, previous: spillContent(inline) };
  return weigh(apart) <= PAGE_CAPACITY ? apart : spillContent({ ...entry, previous: apart.previous });
}

function encodeContent({ version, data, metadata, chunks }: Revision): Entry {
  const entry = { ...Entry.create(), ...version };
  if (chunks) return { ...entry, contentChunks: chunks };
  const isEmpty = Metadata.encode(metadata).finish().length === 0;
  return {
    ...entry,
    keys: [...data.keys()],
    values: [...data.values()],
    metadata: isEmpty ? undefined : metadata,
  };
}

function versionOf({ clock, writer }: Entry): Version {
  return { clock, writer };
}

/** `whole` is false, and the content empty, when its chunks cannot be read. */
export function decodeRevision(entry: Entry, gather: Gather): { revision: Revision; whole: boolean } {
  const content = decodeContent(entry, gather);
  const parent = entry.parentClock > 0 ? [{ clock: entry.parentClock, writer: entry.writer }] : [];
  return {
    whole: content !== undefined,
    revision: {
      version: versionOf(entry),
      ancestors: [...parent, ...entry.otherAncestors].toSorted((a, b) => a.writer - b.writer),
      deleted: entry.deleted,
      ...(content ?? { data: new Map(), metadata: Metadata.create() }),
    },
  };
}

function decodeContent(entry: Entry, gather: Gather): Content | undefined {
  const chunks = entry.contentChunks;
  const source = chunks ? decodeChunked(gather(chunks)) : entry;
  if (!source) return undefined;
  const data = new Map(source.keys.map((key, index) => [key, source.values[index] ?? Buffer.alloc(0)]));
  return { data, metadata: source.metadata ?? Metadata.create(), chunks };
}

function decodeChunked(bytes: Buffer | undefined): Entry | undefined {
  try {
    const entry = bytes && Entry.decode(bytes);
    return entry && isPaired(entry) ? entry : undefined;
  } catch {
    return undefined;
  }
}
