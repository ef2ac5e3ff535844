import type { Entry, Mutation, MutationResult, StoreStatus } from '@hsm/protocol/secret';

/** What a token holds for one path. */
export interface Held {
  readonly current: Entry;
  readonly previous?: Entry;
  readonly plain: boolean;
  /** Why `current` cannot be served. */
  readonly fault?: string;
}

/**
 * The secrets on one token, in both layouts, indexed in memory. Operations run one at a time.
 * After one throws, the index is not to be trusted: open the store again.
 */
export interface Store {
  /** A path's `Held` is replaced, never changed, so identity shows whether it changed. */
  readonly secrets: ReadonlyMap<string, Held>;
  status(): StoreStatus;
  /** Looks for outside changes, reading only objects that it has not seen. Never writes or logs in. */
  rescan(): Promise<void>;
  write(mutations: readonly Mutation[]): Promise<MutationResult[]>;
  acceptDamage(): Promise<void>;
}
