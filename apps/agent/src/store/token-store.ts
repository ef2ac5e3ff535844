import { isDeepStrictEqual } from 'node:util';
import type { Mutation, MutationResult, StoreStatus } from '@hsm/protocol/secret';
import type { Card } from '../card/card.ts';
import { SerialQueue } from '../card/serial-queue.ts';
import type { Contents, PathState } from './contents.ts';
import { describeToken, readOnlyReason } from './describe-token.ts';
import { toEntry } from './revision.ts';
import type { Held, Store } from './store.ts';
import { TokenView } from './token-view.ts';
import { decideMutation } from './write/decide-mutation.ts';
import { PageWriter } from './write/page-writer.ts';
import type { Request } from './write/prepare-batch.ts';
import { writeBatch } from './write/write-batch.ts';

export class TokenStore implements Store {
  readonly secrets = new Map<string, Held>();
  readonly #view: TokenView;
  readonly #pages: PageWriter;
  readonly #queue = new SerialQueue();
  #published: Contents | undefined;
  #status: StoreStatus;

  constructor(card: Card, now: () => number) {
    this.#view = new TokenView(card);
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
      if (suspects.some(({ value }) => !value)) await view.inventory.reconnect();
      await view.countOtherObjects();
    });
  }

  status(): StoreStatus {
    return this.#status;
  }

  rescan(): Promise<void> {
    return this.#run(() => this.#view.inventory.scan());
  }

  write(mutations: readonly Mutation[]): Promise<MutationResult[]> {
    const requests = mutations.map((mutation): Request => ({
      path: mutation.path,
      decide: (facts) => decideMutation(mutation, facts),
    }));
    return this.exclusively((view, pages) => writeBatch(requests, view, pages));
  }

  acceptDamage(): Promise<void> {
    return this.#run(async () => {
      const view = this.#view;
      if (!view.contents.damage.some(({ kind }) => kind === 'damaged-page')) return;
      await view.inventory.reconnect();
      const damaged = () => view.contents.damage.filter(({ kind }) => kind === 'damaged-page');
      for (const object of damaged()) await view.inventory.setAside(object);
      await view.inventory.refresh();
      if (damaged().length > 0) throw new Error('The token did not set the damaged pages aside');
    });
  }

  /** Runs `task` alone, on an up-to-date view of a token that has recovered from any earlier cut. */
  exclusively<Result>(task: (view: TokenView, pages: PageWriter) => Promise<Result>): Promise<Result> {
    return this.#run(async () => {
      const view = this.#view;
      await view.inventory.scan();
      await view.inventory.checkKey();
      if (!readOnlyReason(view) && this.#pages.garbage.length > 0) {
        // What makes it garbage must be on the card, not just in the module's cache.
        await view.inventory.refresh();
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

function toHeld(path: string, { current, previous, plain, fault }: PathState): Held {
  return { current: toEntry(path, current), previous: previous && toEntry(path, previous), plain, fault };
}
