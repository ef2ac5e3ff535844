import { isDeepStrictEqual } from 'node:util';
import type { Mutation, MutationResult, StoreStatus } from '@hsm/protocol/secret';
import type { Card } from '../card/card.ts';
import { SerialQueue } from '../card/serial-queue.ts';
import type { Contents, PathState } from './contents.ts';
import { describeToken, readOnlyReason } from './describe-token.ts';
import type { PageRoll } from './page-roll.ts';
import { toEntry } from './revision.ts';
import type { Held, Store } from './store.ts';
import { TokenView } from './token-view.ts';
import { decideMutation } from './write/decide-mutation.ts';
import { PageWriter } from './write/page-writer.ts';
import type { Request } from './write/prepare-batch.ts';
import { writeBatch } from './write/write-batch.ts';

/** Each takes two PKCS#11 calls, and a rescan at rest has 20 in all. */
const LABELS_PER_RESCAN = 4;

export class TokenStore implements Store {
  readonly secrets = new Map<string, Held>();
  readonly #view: TokenView;
  readonly #pages: PageWriter;
  readonly #queue = new SerialQueue();
  #published: Contents | undefined;
  #status: StoreStatus;
  #nextLabel = 0;

  constructor(card: Card, roll: PageRoll, now: () => number) {
    this.#view = new TokenView(card, roll);
    this.#pages = new PageWriter(this.#view, now);
    this.#status = describeToken(this.#view);
  }

  open(): Promise<void> {
    return this.#run(async () => {
      const view = this.#view;
      await view.inventory.open();
      // A fault in transport looks like an unreadable object, so a fresh connection must agree.
      const { damage, plain } = view.contents;
      const suspects = [...damage, ...[...plain.values()].flatMap(({ objects }) => objects)];
      if (suspects.some((object) => !('value' in object && object.value))) await view.inventory.reconnect();
      await view.countOtherObjects();
    });
  }

  status(): StoreStatus {
    return this.#status;
  }

  rescan(): Promise<void> {
    return this.#run(async () => {
      const { inventory } = this.#view;
      await inventory.scan();
      const plain = inventory.objects.filter(({ kind }) => kind === 'plain');
      const first = this.#nextLabel < plain.length ? this.#nextLabel : 0;
      this.#nextLabel = first + LABELS_PER_RESCAN;
      await inventory.checkLabels(plain.slice(first, this.#nextLabel));
    });
  }

  write(mutations: readonly Mutation[]): Promise<MutationResult[]> {
    const requests = mutations.map((mutation): Request => ({
      path: mutation.path,
      decide: (facts) => decideMutation(mutation, facts),
    }));
    const paths = requests.map(({ path }) => path);
    return this.exclusively((view, pages) => writeBatch(requests, view, pages), paths);
  }

  acceptDamage(): Promise<void> {
    return this.#run(async () => {
      const view = this.#view;
      if (view.contents.damage.length === 0 || readOnlyReason(view)) return;
      await view.inventory.reconnect();
      await view.countOtherObjects();
      if (view.contents.damage.some(({ kind }) => kind === 'hidden-objects')) return;
      const damaged = () => view.contents.damage.filter((object) => object.kind === 'damaged-page');
      for (const object of damaged()) await view.inventory.setAside(object);
      await view.inventory.refresh();
      if (damaged().length > 0) throw new Error('The token did not set the damaged pages aside');
      await this.#pages.expectPaths(view.contents.sealed.pathCount);
      view.inventory.giveUpMissingPages();
    });
  }

  /**
   * Runs `task` alone, on an up-to-date view of a token that has recovered from any earlier cut.
   * `paths` are those that it may change, if not all.
   */
  exclusively<Result>(
    task: (view: TokenView, pages: PageWriter) => Promise<Result>,
    paths?: readonly string[],
  ): Promise<Result> {
    return this.#run(async () => {
      const view = this.#view;
      await view.inventory.scan();
      await view.inventory.checkKey();
      await view.inventory.checkLabels(plainAtStake(view.contents, paths));
      if (!readOnlyReason(view) && this.#pages.garbage.length > 0) {
        // What makes it garbage must be on the card, not just in the module's cache.
        await view.inventory.refresh();
        await view.countOtherObjects();
        if (!readOnlyReason(view)) await this.#pages.collectGarbage();
      }
      await view.countOtherObjects();
      return task(view, this.#pages);
    });
  }

  /** Readers see nothing of an operation until it has ended well. */
  #run<Result>(operation: () => Promise<Result>): Promise<Result> {
    return this.#queue.run(async () => {
      const key = this.#view.inventory.key;
      const result = await operation();
      const { contents, inventory } = this.#view;
      if (contents !== this.#published || inventory.key !== key) this.#status = describeToken(this.#view);
      if (contents !== this.#published) this.#publish(contents);
      return result;
    });
  }

  #publish(contents: Contents): void {
    for (const path of this.secrets.keys()) if (!contents.paths.has(path)) this.secrets.delete(path);
    for (const [path, state] of contents.paths) {
      if (state === this.#published?.paths.get(path)) continue;
      const held = toHeld(path, state);
      if (!isDeepStrictEqual(held, this.secrets.get(path))) this.secrets.set(path, held);
    }
    this.#published = contents;
  }
}

/** The plain objects that a change to `paths` may destroy. One that has been renamed is another secret's. */
function plainAtStake({ plain, replacedPlain }: Contents, paths: readonly string[] = [...plain.keys()]) {
  const own = [...new Set(paths)].flatMap((path) => plain.get(path)?.objects ?? []);
  return [...own, ...[...replacedPlain.values()].flat()];
}

function toHeld(path: string, { current, previous, plain, fault }: PathState): Held {
  return { current: toEntry(path, current), previous: previous && toEntry(path, previous), plain, fault };
}
