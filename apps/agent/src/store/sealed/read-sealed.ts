import type { Entry } from '@hsm/protocol/page';
import { compareVersions } from '../revision.ts';
import type { StoredChunk, StoredObject, StoredPage } from '../stored-object.ts';
import type { Gather } from './page-codec.ts';

/** What the readable pages and chunks say, taken together. */
export interface Sealed {
  /** Oldest first. */
  readonly pages: readonly StoredPage[];
  /** The entry that counts for each path. */
  readonly winners: ReadonlyMap<string, Entry>;
  /** Paths that also have an entry which does not count. */
  readonly shadowed: ReadonlySet<string>;
  /** The ids that some page names as replaced. */
  readonly replaced: ReadonlySet<string>;
  readonly chunks: ReadonlyMap<string, readonly StoredChunk[]>;
  readonly gather: Gather;
}

/**
 * Every readable page takes part, even one that is named as replaced. So a page is never dropped on
 * another's word, and the pages of one write may reach the card in any number and order.
 */
export function readSealed(objects: readonly StoredObject[]): Sealed {
  const pages = objects
    .filter((object) => object.kind === 'page')
    .toSorted((a, b) => a.page.clock - b.page.clock || (a.id < b.id ? -1 : 1));
  const winners = new Map<string, Entry>();
  const shadowed = new Set<string>();
  for (const entry of pages.flatMap(({ page }) => page.entries)) {
    const earlier = winners.get(entry.path);
    if (earlier) shadowed.add(entry.path);
    if (!earlier || earlier.forgotten || compareVersions(entry, earlier) >= 0) winners.set(entry.path, entry);
  }
  const replaced = new Set(pages.flatMap(({ page }) => page.replaces.map((id) => id.toString('hex'))));
  const chunks = Map.groupBy(
    objects.filter((object) => object.kind === 'chunk'),
    ({ id }) => id,
  );
  const gather: Gather = (wanted) => {
    const byIndex = new Map(chunks.get(wanted.id.toString('hex'))?.map(({ index, bytes }) => [index, bytes]));
    const whole = Buffer.concat([...byIndex].toSorted(([a], [b]) => a - b).map(([, bytes]) => bytes));
    return whole.length === wanted.size ? whole : undefined;
  };
  return { pages, winners, shadowed, replaced, chunks, gather };
}
