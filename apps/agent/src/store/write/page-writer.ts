import type { DataObject } from '../../card/card.ts';
import { encodePage } from '../sealed/page-codec.ts';
import type { PageKey } from '../sealed/page-key.ts';
import { newPageId, pageLabel, parsePageLabel } from '../sealed/page-label.ts';
import type { Sealed } from '../sealed/read-sealed.ts';
import type { TokenView } from '../token-view.ts';
import { fits, plus } from './budget.ts';
import { leastPathsFor } from './least-paths.ts';
import { planTidy } from './plan-write.ts';
import type { Stage, Step } from './simulate.ts';

/** Carries out plans: create, prove on the card, and only then destroy. */
export class PageWriter {
  readonly #view: TokenView;
  readonly #now: () => number;
  /** Labels of garbage that the token would not destroy. */
  readonly #stuck = new Set<string>();

  constructor(view: TokenView, now: () => number) {
    this.#view = view;
    this.#now = now;
  }

  /** Above every clock that the token has seen. */
  nextClock(): number {
    return Math.max(this.#now(), this.#view.contents.highestClock + 1);
  }

  get garbage(): DataObject[] {
    return this.#view.survey.garbage.filter(({ label }) => !this.#stuck.has(label));
  }

  /** Writes as many pages at a time as there is room for, and they share their proof. */
  async write({ steps }: Stage): Promise<void> {
    const waiting = [...steps];
    while (waiting.length > 0) {
      const round = waiting.splice(0, this.#countFitting(waiting));
      if (round.length === 0)
        throw new Error('The token has less room than planned, so the write was stopped');
      // A page counts as soon as it exists, so its chunks must be certain before that.
      await this.#createProven(chunksOf(round, this.#key));
      await this.#createProven(pagesOf(round, this.#key, this.nextClock(), this.#view.contents.sealed));
      await this.collectGarbage();
    }
  }

  /** Lowers the number of paths that the token promises, with an empty page that the next write replaces. */
  async expectPaths(leastPaths: number): Promise<void> {
    if (this.#view.contents.sealed.leastPaths <= leastPaths) return;
    const page = encodePage(this.nextClock(), [], [], leastPaths);
    await this.#createProven(new Map([[pageLabel(this.#key.tag, newPageId()), page]]));
  }

  async collectGarbage(): Promise<void> {
    const { inventory } = this.#view;
    const tried = new Set<string>();
    // Destroying one object can make garbage of another.
    for (let garbage; (garbage = this.garbage).length > 0;) {
      for (const object of garbage) {
        if (tried.has(object.label) || !(await inventory.destroy(object))) this.#stuck.add(object.label);
      }
      for (const { label } of garbage) tried.add(label);
      // Their digests go next, and without those a survivor would pass for a secret.
      if (garbage.some(({ label }) => !parsePageLabel(label))) await inventory.refresh();
    }
  }

  async tidy(): Promise<void> {
    if (!this.#view.survey.live.some(({ untidy }) => untidy)) return;
    const stage = planTidy(this.#view.layout());
    if (stage) await this.write(stage);
  }

  get #key(): PageKey {
    const key = this.#view.inventory.pageKey;
    if (!key) throw new Error("The token's key could not be used, so the write was stopped");
    return key;
  }

  #countFitting(steps: readonly Step[]): number {
    let { used } = this.#view.layout();
    const firstOver = steps.findIndex(({ cost }) => !fits((used = plus(used, cost)), this.#view.budget));
    return firstOver < 0 ? steps.length : firstOver;
  }

  async #createProven(plaintexts: ReadonlyMap<string, Uint8Array>): Promise<void> {
    if (plaintexts.size === 0) return;
    const { inventory } = this.#view;
    const key = this.#key;
    try {
      for (const [label, plaintext] of plaintexts)
        await inventory.create({ label, value: key.seal(label, plaintext) });
      await inventory.prove();
    } catch (error) {
      // Whoever reads the token next must not take the module's cache for the card.
      await inventory
        .refresh()
        .then(() => this.#discardTorn(plaintexts))
        .catch(() => {});
      throw error;
    }
    const proven = inventory.objects.filter(
      ({ label, kind }) => plaintexts.has(label) && (kind === 'page' || kind === 'chunk'),
    );
    if (proven.length >= plaintexts.size) return;
    await this.#discardTorn(plaintexts);
    throw new Error('The token accepted a write and did not keep it. Nothing was destroyed');
  }

  /** What we have just failed to write holds nothing yet, and must not be reported as damage. */
  async #discardTorn(ours: ReadonlyMap<string, unknown>): Promise<void> {
    const { inventory } = this.#view;
    for (const object of inventory.objects) {
      const torn =
        ours.has(object.label) && (object.kind === 'damaged-page' || object.kind === 'damaged-chunk');
      if (torn && !(await inventory.destroy(object))) await inventory.setAside(object);
    }
    // Nor may the last page go on counting the paths of one that the card lost.
    const { pages, pathCount } = this.#view.contents.sealed;
    const overstates = pages.filter(({ label, page }) => ours.has(label) && page.leastPaths > pathCount);
    for (const page of overstates) await inventory.destroy(page);
  }
}

function chunksOf(steps: readonly Step[], { tag }: PageKey): Map<string, Uint8Array> {
  return new Map(
    steps
      .flatMap(({ chunks }) => [...chunks])
      .flatMap(([id, pieces]) => pieces.map((chunk, index) => [pageLabel(tag, id, index), chunk])),
  );
}

function pagesOf(
  steps: readonly Step[],
  { tag }: PageKey,
  leastClock: number,
  sealed: Sealed,
): Map<string, Uint8Array> {
  const all = steps.flatMap(({ entries }) => entries);
  const clock = all.reduce((highest, entry) => Math.max(highest, entry.clock), leastClock);
  return new Map(
    steps.map(({ id, replaces, entries }, index) => {
      // A cut stops the pages in order, so the last one speaks for them all.
      const certain = index === steps.length - 1 ? all : entries;
      return [pageLabel(tag, id), encodePage(clock, replaces, entries, leastPathsFor(certain, all, sealed))];
    }),
  );
}
