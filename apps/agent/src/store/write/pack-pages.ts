import type { Entry } from '@hsm/protocol/page';
import { PAGE_CAPACITY, REPLACED_ID_BYTES, RESERVED_IDS, weigh, weighAll } from '../sealed/page-codec.ts';
import type { LivePage } from './survey.ts';

/** A page that overflows is split at this share of its capacity, so that both parts can grow. */
const SPLIT_FILL = 0.7;

export interface PackedPage {
  readonly entries: Entry[];
  /** Old pages that can go once this one and those before it are on the card. */
  readonly retires: LivePage[];
  readonly replaces: string[];
  weight: number;
}

/** An old page, and the entries that are to take its place. */
export interface Rewrite {
  readonly page: LivePage;
  readonly entries: readonly Entry[];
}

/**
 * Lays entries out in new pages, first fit, to `fill` of their capacity. Taking the old pages in order
 * means that each new page lets an old one go, so any number can be rewritten through one free slot.
 */
export function packPages(rewrites: readonly Rewrite[], added: readonly Entry[], fill: number): PackedPage[] {
  const packed: PackedPage[] = [];
  const firstFit = (from: number, hasRoom: (page: PackedPage) => boolean): [PackedPage, number] => {
    for (let index = from; ; index++) {
      const page = packed[index];
      if (!page) return [(packed[index] = { entries: [], retires: [], replaces: [], weight: 0 }), index];
      if (hasRoom(page)) return [page, index];
    }
  };
  const placeEntry = (entry: Entry, limit: number) => {
    const weight = weigh(entry);
    const [page, index] = firstFit(0, (candidate) => candidate.weight + weight <= limit);
    page.entries.push(entry);
    page.weight += weight;
    return index;
  };
  const placeId = (id: string, from: number) => {
    const [page, index] = firstFit(
      from,
      ({ weight, replaces }) =>
        weight + (replaces.length + 1 - RESERVED_IDS) * REPLACED_ID_BYTES <= PAGE_CAPACITY,
    );
    page.replaces.push(id);
    return index;
  };

  const ends = rewrites.map(({ page, entries }) => {
    const total = weighAll(entries);
    const limit = Math.max(fill * PAGE_CAPACITY, total <= PAGE_CAPACITY ? total : SPLIT_FILL * PAGE_CAPACITY);
    return { page, last: Math.max(0, ...entries.map((entry) => placeEntry(entry, limit))) };
  });
  for (const entry of added) placeEntry(entry, fill * PAGE_CAPACITY);
  for (const { page, last } of ends) {
    const index = Math.max(...[...page.stillReplaces, page.id].map((id) => placeId(id, last)));
    packed[index]?.retires.push(page);
  }
  return packed;
}
