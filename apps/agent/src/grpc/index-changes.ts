import type { IndexChange } from '@hsm/protocol/agent';
import { digestData } from '@hsm/protocol/digest';
import type { Summary } from '@hsm/protocol/secret';
import type { Held } from '../store/store.ts';
import type { Report } from '../tokens/reports.ts';

function summarise({ current, previous, plain, fault = '' }: Held, digestKey: Buffer): Summary {
  const { data, ...entry } = current;
  return {
    ...entry,
    keys: [...data.keys()].toSorted(),
    size: data.entries().reduce((sum, [key, value]) => sum + Buffer.byteLength(key) + value.length, 0),
    digest: digestData(digestKey, data),
    previous: previous?.version,
    plain,
    fault,
  };
}

/** What a watcher that has `sent` lacks of `latest`. */
export function indexChanges(
  sent: Report['indexes'],
  latest: Report['indexes'],
  digestKey: Buffer,
): IndexChange[] {
  return [...latest].flatMap(([serial, index]) => {
    const before = sent.get(serial);
    if (before === index) return [];
    const updated = [...index].filter(([path, held]) => before?.get(path) !== held);
    return {
      serial,
      complete: !before,
      updated: updated.map(([, held]) => summarise(held, digestKey)),
      removed: [...(before?.keys() ?? [])].filter((path) => !index.has(path)),
    };
  });
}
