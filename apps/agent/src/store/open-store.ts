import { isDeepStrictEqual } from 'node:util';
import { Refusal, StoreStatus } from '@hsm/protocol/secret';
import type { Card, DataObject, Handle } from '../card/card.ts';
import { readPlain } from './plain/read-plain.ts';
import type { Held, Store } from './store.ts';

const READ_ONLY = 'this version reads tokens and does not write them';

export async function openStore(card: Card): Promise<Store> {
  const secrets = new Map<string, Held>();
  const objects = new Map<Handle, DataObject>();
  const rescan = async () => {
    const handles = new Set(await card.findData());
    for (const object of await card.readData([...handles].filter((handle) => !objects.has(handle)))) {
      objects.set(object.handle, object);
    }
    for (const handle of objects.keys()) if (!handles.has(handle)) objects.delete(handle);
    const found = readPlain([...objects.values()]);
    for (const path of secrets.keys()) if (!found.get(path)?.revision) secrets.delete(path);
    for (const [path, { revision, fault }] of found) {
      const held = revision && { current: { path, ...revision }, plain: true, fault };
      if (held && !isDeepStrictEqual(held, secrets.get(path))) secrets.set(path, held);
    }
  };
  await rescan();
  return {
    secrets,
    rescan,
    status: () => StoreStatus.create({ readOnlyReason: READ_ONLY }),
    write: async (mutations) =>
      mutations.map(() => ({
        outcome: { $case: 'refused', value: { reason: Refusal.READ_ONLY, message: READ_ONLY } },
      })),
    acceptDamage: async () => {},
  };
}
