import { isDeepStrictEqual } from 'node:util';
import type { StoreStatus } from '@hsm/protocol/secret';
import type { Held, Store } from '../store/store.ts';

export type Index = ReadonlyMap<string, Held>;

/** A store between two operations. Reads and reports use it, so they neither wait for a write nor see half of one. */
export interface Snapshot {
  readonly index: Index;
  readonly status: StoreStatus;
}

/** Returns `previous` itself when nothing has changed. */
export function takeSnapshot(store: Store, previous: Snapshot | undefined): Snapshot {
  const { secrets } = store;
  const status = store.status();
  const sameIndex =
    previous?.index.size === secrets.size &&
    secrets.entries().every(([path, held]) => previous.index.get(path) === held);
  if (!sameIndex) return { index: new Map(secrets), status };
  return isDeepStrictEqual(status, previous.status) ? previous : { index: previous.index, status };
}
