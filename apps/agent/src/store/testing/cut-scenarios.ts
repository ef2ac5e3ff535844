import { isDeepStrictEqual } from 'node:util';
import type { Mutation } from '@hsm/protocol/secret';
import { plainObjects } from '@hsm/testkit/tokens/plain-objects';
import { seal } from '../plain/seal.ts';
import { unseal } from '../plain/unseal.ts';
import type { TokenStore } from '../token-store.ts';
import { change, liveSecrets, noise, put, times, typical, typicalPath } from './mutations.ts';

type Secrets = ReturnType<typeof liveSecrets>;

export interface Scenario {
  readonly name: string;
  readonly plain?: ReturnType<typeof plainObjects>;
  /** Batches that are written beforehand. */
  readonly before?: readonly Mutation[][];
  /** Safe to repeat, as a caller does who got no answer. */
  readonly act: (store: TokenStore) => Promise<unknown>;
}

const write =
  (...mutations: Mutation[]) =>
  (store: TokenStore) =>
    store.write(mutations);

const plain = [
  ...plainObjects('db', { data: { user: 'app', password: 'old' }, metadata: { description: 'Orders' } }),
  ...plainObjects('team/single', { data: { data: 'bare' }, metadata: {} }),
];
const large = (seed: number) => put('keystore', { jks: noise(3000, seed) });
const wide = (path: string, seed: number) => put(path, { pem: noise(800, seed) });

/** Every kind of write, to be cut at each of its mutating calls. */
export const scenarios: readonly Scenario[] = [
  { name: 'the first write, which makes the key', act: write(typical(0)) },
  {
    name: 'a batch of new pages',
    before: [[typical(0)]],
    act: write(...times(3, (index) => wide(`${index}`, 0))),
  },
  { name: 'a rotation', before: [times(3, typical)], act: write(typical(1, 1)) },
  {
    name: 'a rotation that splits its page',
    before: [times(5, typical)],
    act: write(put(typicalPath(2), { pem: noise(1400) })),
  },
  { name: 'a delete', before: [times(3, typical)], act: write(change('delete', typicalPath(1))) },
  { name: 'a rotation of a large secret', before: [[large(1)], [large(2)]], act: write(large(3)) },
  { name: 'a delete of a large secret', before: [[large(1)]], act: write(change('delete', 'keystore')) },
  {
    name: 'a batch',
    before: [times(12, typical)],
    act: write(typical(0, 1), change('delete', typicalPath(6)), typical(11, 1), typical(12), wide('tls', 1)),
  },
  {
    name: 'the dropping of a tombstone',
    before: [times(2, typical), [change('delete', typicalPath(0))]],
    act: write(change('dropTombstone', typicalPath(0))),
  },
  { name: 'a merge into plain objects', plain, act: write(put('db', { password: 'new' }, { merge: true })) },
  { name: 'a delete of plain objects', plain, act: write(change('delete', 'team/single')) },
  { name: 'sealing', plain, act: (store) => seal(store) },
  { name: 'unsealing', before: [[put('a', { k: '1', data: '2' }), large(1)]], act: (store) => unseal(store) },
  {
    name: 'reclaiming room on a full token',
    before: [
      [put('filler', { blob: noise(195_000) })],
      times(7, (index) => wide(`tls-${index}`, 0)),
      times(7, (index) => wide(`tls-${index}`, 1)),
    ],
    act: write(large(1)),
  },
];

/** The paths that hold neither their old secret nor their new one. */
export function neitherOldNorNew(now: Secrets, before: Secrets, after: Secrets): string[] {
  return Object.keys({ ...now, ...before, ...after }).filter(
    (path) => !isDeepStrictEqual(now[path], before[path]) && !isDeepStrictEqual(now[path], after[path]),
  );
}
