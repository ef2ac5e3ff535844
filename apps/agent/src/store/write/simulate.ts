import type { Entry } from '@hsm/protocol/page';
import { chunkIds, type NewChunks } from '../sealed/page-codec.ts';
import { CIPHER_OVERHEAD } from '../sealed/page-key.ts';
import { newPageId } from '../sealed/page-label.ts';
import { costOf, fits, minus, NOTHING, plus, splitChunks, type Usage } from './budget.ts';
import { pageCost, type Layout } from './layout.ts';
import type { PackedPage } from './pack-pages.ts';

/** One page to create, after the chunks that it brings. */
export interface Step {
  readonly id: string;
  readonly entries: Entry[];
  readonly replaces: readonly string[];
  readonly chunks: ReadonlyMap<string, readonly Buffer[]>;
  readonly cost: Usage;
}

/** Steps whose pages share no path, and the token as they leave it. */
export interface Stage {
  readonly steps: readonly Step[];
  readonly after: Layout;
}

/** What new entries bring with them, and let go. */
export interface Baggage {
  readonly newChunks: NewChunks;
  /** The cost of the plain objects that each path's entry replaces. */
  readonly plainFreed: ReadonlyMap<string, Usage>;
}

/** Plays the writing of `packed` through. Undefined if the token would overflow on the way. */
export function simulate(
  layout: Layout,
  packed: readonly PackedPage[],
  baggage?: Baggage,
): Stage | undefined {
  const { budget } = layout;
  const kept = new Set(packed.flatMap(({ entries }) => entries.flatMap(chunkIds)));
  const chunks = new Map(layout.chunks);
  const pages = new Set(layout.pages);
  const steps: Step[] = [];
  let { used } = layout;
  for (const { entries, replaces, retires } of packed) {
    const brought = new Map<string, Buffer[]>();
    let cost = pageCost(budget, entries);
    for (const id of entries.flatMap(chunkIds)) {
      const bytes = baggage?.newChunks.get(id);
      if (!bytes) continue;
      const pieces = splitChunks(budget, bytes);
      const sizes = pieces.map(({ length }) => length + CIPHER_OVERHEAD);
      brought.set(id, pieces);
      cost = plus(cost, costOf(budget, sizes));
    }
    used = plus(used, cost);
    if (!fits(used, budget)) return undefined;

    for (const { path } of entries) used = minus(used, baggage?.plainFreed.get(path) ?? NOTHING);
    for (const page of retires) {
      pages.delete(page);
      used = minus(used, pageCost(budget, page.entries));
      for (const id of page.entries.flatMap(chunkIds).filter((id) => !kept.has(id))) {
        used = minus(used, chunks.get(id) ?? NOTHING);
        chunks.delete(id);
      }
    }
    const id = newPageId();
    pages.add({ id, entries, untidy: false, stillReplaces: retires.flatMap((page) => page.stillReplaces) });
    steps.push({ id, entries, replaces, chunks: brought, cost });
  }
  return { steps, after: { budget, pages: [...pages], chunks, used } };
}
