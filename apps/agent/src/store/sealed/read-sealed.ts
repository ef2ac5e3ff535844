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
  /** How many paths have an entry, and how many the newest pages say that there are at least. */
  readonly pathCount: number;
  readonly leastPaths: number;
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
  const pathCount = [...winners.values()].filter(({ forgotten }) => !forgotten).length;
  const newest = pages.filter(({ page }) => page.clock === pages.at(-1)?.page.clock);
  const leastPaths = Math.max(0, ...newest.map(({ page }) => page.leastPaths));
  return { pages, winners, pathCount, leastPaths, shadowed, replaced, chunks, gather };
}
