import type { Entry } from '@hsm/protocol/page';
import type { Room } from '@hsm/protocol/secret';
import type { DataObject } from '../../card/card.ts';
import type { Contents } from '../contents.ts';
import { PAGE_OVERHEAD, weighAll, withoutPrevious } from '../sealed/page-codec.ts';
import { MAX_OBJECT_BYTES } from '../sealed/page-key.ts';
import { costOf, minus, NOTHING, OTHER_OBJECT_BYTES, plus, type Budget, type Usage } from './budget.ts';
import type { LivePage } from './survey.ts';

/** New secrets leave this many pages free, so that those already there can still change. */
export const SPARE_PAGES = 4;

/** A token as the planner sees it: its pages, and what everything costs. */
export interface Layout {
  readonly budget: Budget;
  readonly pages: readonly LivePage[];
  /** The cost of the chunks on the token, by id. */
  readonly chunks: ReadonlyMap<string, Usage>;
  readonly used: Usage;
}

export function objectsCost(budget: Budget, objects: readonly Pick<DataObject, 'value'>[]): Usage {
  return costOf(
    budget,
    objects.map(({ value }) => value?.length ?? MAX_OBJECT_BYTES),
  );
}

export function pageCost(budget: Budget, entries: readonly Entry[]): Usage {
  return costOf(budget, [PAGE_OVERHEAD + weighAll(entries)]);
}

export function spareCost(budget: Budget, pages: number): Usage {
  return costOf(budget, Array<number>(pages).fill(MAX_OBJECT_BYTES));
}

/** `otherObjects` counts keys and certificates. */
export function layoutOf(
  contents: Contents,
  pages: readonly LivePage[],
  budget: Budget,
  otherObjects: number,
): Layout {
  const live = new Map(pages.map((page) => [page.id, page]));
  let used = costOf(budget, Array<number>(otherObjects).fill(OTHER_OBJECT_BYTES));
  for (const object of contents.objects) {
    const page = object.kind === 'page' ? live.get(object.id) : undefined;
    used = plus(used, page ? pageCost(budget, page.entries) : objectsCost(budget, [object]));
  }
  const chunks = new Map([...contents.sealed.chunks].map(([id, run]) => [id, objectsCost(budget, run)]));
  return { budget, pages, chunks, used };
}

/** What an entry's previous version takes outside its page. */
export function previousChunksCost({ chunks }: Layout, { previous }: Entry): Usage {
  return chunks.get(previous?.contentChunks?.id.toString('hex') ?? '') ?? NOTHING;
}

export function roomOf(layout: Layout): Room {
  const { budget, pages, used } = layout;
  let needed = used;
  let pageBytes = 0;
  for (const { entries } of pages) {
    pageBytes += pageCost(budget, entries.map(withoutPrevious)).bytes;
    needed = minus(needed, pageCost(budget, entries));
    for (const entry of entries) needed = minus(needed, previousChunksCost(layout, entry));
  }
  const limit = minus(budget, spareCost(budget, SPARE_PAGES));
  const room = { totalObjects: budget.objects < Infinity ? budget.objects : 0, usedObjects: used.objects };
  if (limit.bytes < Infinity) {
    return { ...room, totalBytes: Math.max(limit.bytes, 1), usedBytes: pageBytes + needed.bytes };
  }
  if (limit.objects === Infinity) return { ...room, totalBytes: 0, usedBytes: pageBytes + needed.bytes };
  // Where only objects are counted, each one that is not a page takes the place of a full page.
  return {
    ...room,
    totalBytes: limit.objects * MAX_OBJECT_BYTES,
    usedBytes: pageBytes + needed.objects * MAX_OBJECT_BYTES,
  };
}
