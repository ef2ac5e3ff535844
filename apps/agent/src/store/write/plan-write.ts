import type { Entry } from '@hsm/protocol/page';
import { chunkIds, PAGE_CAPACITY, weigh, weighAll, withoutPrevious } from '../sealed/page-codec.ts';
import { fits, minus, plus } from './budget.ts';
import { previousChunksCost, SPARE_PAGES, spareCost, type Layout } from './layout.ts';
import { packPages, type Rewrite } from './pack-pages.ts';
import { simulate, type Baggage, type Stage } from './simulate.ts';
import type { LivePage } from './survey.ts';

/** While a token is under half full, each entry gets room for a previous version beside it. */
const ROOMY_FILL = 0.5;
/** After that, a page is left room for about one. */
const USUAL_FILL = 0.88;
/** The spare pages that even a change to an existing secret must leave, for rewriting pages through. */
const LAST_SPARE_PAGES = 2;
/** The most pages that are rewritten only to keep a previous version. */
const FEW_PAGES = 4;

export interface Changes extends Baggage {
  readonly entries: ReadonlyMap<string, Entry>;
  /** Some path gains a live secret that it did not have. */
  readonly addsSecret: boolean;
}

/** Whose previous versions may give way: nobody's, those of unchanged paths, or anyone's. */
type Shed = 'none' | 'others' | 'all';

interface Attempt {
  readonly fill: number;
  readonly shed: Shed;
  /** How many pages to compact first. */
  readonly reclaim: number;
}

/** The stages that store `changes`, giving up as little as it can. Undefined when they cannot fit. */
export function planWrite(layout: Layout, changes: Changes): Stage[] | undefined {
  const { budget, used } = layout;
  const limit = minus(budget, spareCost(budget, SPARE_PAGES));
  const half = { objects: budget.objects / 2, bytes: budget.bytes / 2 };
  const roomy = fits(used, half) && apply(layout, changes, ROOMY_FILL, 'none');
  if (roomy && fits(roomy.after.used, half)) return [roomy];

  const tried: Stage[][] = [];
  for (const { fill, shed, reclaim } of attempts(layout.pages.length)) {
    const first = reclaim > 0 ? [compact(layout, changes, reclaim, shed !== 'none')] : [];
    if (!first.every((stage) => stage !== undefined)) continue;
    const last = apply(first[0]?.after ?? layout, changes, fill, shed);
    if (!last) continue;
    if (fits(last.after.used, limit)) return [...first, last];
    tried.push([...first, last]);
  }

  // The token is full. A change that takes no more room is always let through, and one that grows an
  // existing secret may draw on the spare pages.
  if (changes.addsSecret) return undefined;
  const noMore = { objects: Math.max(used.objects, limit.objects), bytes: Math.max(used.bytes, limit.bytes) };
  const within = (most: typeof limit) =>
    tried.find((stages) => fits(stages.at(-1)?.after.used ?? used, most));
  return within(noMore) ?? within(minus(budget, spareCost(budget, LAST_SPARE_PAGES)));
}

/** Rewrites the untidy pages, if there is room to. */
export function planTidy(layout: Layout): Stage | undefined {
  const rewrites = layout.pages
    .filter(({ untidy }) => untidy)
    .map((page) => ({ page, entries: page.entries }));
  return simulate(layout, packPages(rewrites, [], USUAL_FILL));
}

/** Cheapest first, in wear on the card and in previous versions lost. A changed secret's own goes last. */
function* attempts(pages: number): Generator<Attempt> {
  yield { fill: USUAL_FILL, shed: 'none', reclaim: 0 };
  yield { fill: 1, shed: 'none', reclaim: 0 };
  yield { fill: 1, shed: 'others', reclaim: 0 };
  yield { fill: 1, shed: 'none', reclaim: FEW_PAGES };
  for (const reclaim of [1, 2, FEW_PAGES]) yield { fill: 1, shed: 'others', reclaim };
  yield { fill: 1, shed: 'all', reclaim: 0 };
  for (let reclaim = 1; reclaim < 2 * pages; reclaim *= 2) {
    if (reclaim > FEW_PAGES) yield { fill: 1, shed: 'others', reclaim };
    yield { fill: 1, shed: 'all', reclaim };
  }
}

function apply(layout: Layout, changes: Changes, fill: number, shed: Shed): Stage | undefined {
  const added = new Map(changes.entries);
  const rewrites: Rewrite[] = [];
  const untouched: LivePage[] = [];
  for (const page of layout.pages) {
    const holdsChange = page.entries.filter(({ path }) => added.delete(path)).length > 0;
    if (holdsChange || page.untidy || page.entries.length === 0) {
      const entries = page.entries.map((entry) => changes.entries.get(entry.path) ?? entry);
      rewrites.push({ page, entries: shedPrevious(entries, changes, shed) });
    } else untouched.push(page);
  }

  // New entries go into the gaps of existing pages before they open new ones.
  let waiting = [...added.values()].map((entry) => (shed === 'all' ? withoutPrevious(entry) : entry));
  const topUp = ({ page, entries }: Rewrite): Rewrite => {
    let room = fill * PAGE_CAPACITY - weighAll(entries);
    const taken = new Set<Entry>();
    for (const entry of waiting) {
      if (weigh(entry) > room) continue;
      room -= weigh(entry);
      taken.add(entry);
    }
    if (taken.size > 0) waiting = waiting.filter((entry) => !taken.has(entry));
    return { page, entries: [...entries, ...taken] };
  };
  const topped = rewrites.map(topUp);
  for (const page of untouched) {
    if (waiting.length === 0) break;
    const rewrite = topUp({ page, entries: page.entries });
    if (rewrite.entries.length > page.entries.length) topped.push(rewrite);
  }
  // Pages that shrink go first, and make room for the rest.
  const growth = ({ page, entries }: Rewrite) => weighAll(entries) - weighAll(page.entries);
  const ordered = topped.toSorted((a, b) => growth(a) - growth(b));
  return simulate(layout, packPages(ordered, waiting, fill), changes);
}

/** For `others`, drops only as many as it takes to fit the page, oldest first. */
function shedPrevious(entries: readonly Entry[], changes: Changes, shed: Shed): readonly Entry[] {
  if (shed !== 'others') return shed === 'all' ? entries.map(withoutPrevious) : entries;
  let excess = weighAll(entries) - PAGE_CAPACITY;
  return entries
    .toSorted((a, b) => a.clock - b.clock)
    .map((entry) => {
      if (excess <= 0 || changes.entries.has(entry.path)) return entry;
      excess -= weigh(entry) - weigh(withoutPrevious(entry));
      return withoutPrevious(entry);
    });
}

/** Packs tight the `count` pages that have the most to give. It changes no current version. */
function compact(layout: Layout, changes: Changes, count: number, shed: boolean): Stage | undefined {
  // A rollback is about to use the chunks of a previous version.
  const wanted = new Set([...changes.entries.values()].flatMap(chunkIds));
  const canShed = ({ previous }: Entry) =>
    shed && !wanted.has(previous?.contentChunks?.id.toString('hex') ?? '');
  const candidates = layout.pages.map((page) => {
    const entries = page.entries.map((entry) => (canShed(entry) ? withoutPrevious(entry) : entry));
    const chunks = plus(...page.entries.filter(canShed).map((entry) => previousChunksCost(layout, entry)));
    const shedBytes = weighAll(page.entries) - weighAll(entries);
    // A gap in a page is worth something only where objects, not bytes, are running out.
    const gap = layout.budget.bytes < Infinity ? 0 : PAGE_CAPACITY - weighAll(page.entries);
    return { page, entries, gain: chunks.objects * PAGE_CAPACITY + shedBytes + gap };
  });
  return simulate(layout, packPages(candidates.toSorted((a, b) => b.gain - a.gain).slice(0, count), [], 1));
}
