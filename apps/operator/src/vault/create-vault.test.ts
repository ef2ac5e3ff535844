import { TokenStatus } from '@hsm/protocol/agent';
import { Entry, type Mutation, MutationResult, Refusal, type Summary } from '@hsm/protocol/secret';
import { silentLog } from '@hsm/runtime/log';
import { describe, expect, jest, test } from '@jest/globals';
import type { Device, FleetChange, Token } from '../fleet/fleet.ts';
import { stampOf } from '../mirroring/stamp.ts';
import {
  AWAY,
  broken,
  DAMAGED,
  dataOf,
  device,
  DIGEST_KEY,
  PATH,
  plain,
  sealed,
  token,
  UNSEEN,
} from '../mirroring/testing/facts.ts';
import { createVault } from './create-vault.ts';
import type { Change } from './vault.ts';
import { formatTag } from './version-tag.ts';

const KEY = 'hsm/pico';
const OLD = sealed('old', 'a1');
const NEW = sealed('new', 'a2', 'a1');
const tagOf = (summary: Summary) => formatTag(stampOf(summary, 'a'));

function vaultOf(only: Device, delivered: Summary[] = []) {
  const listeners: ((change: FleetChange) => void)[] = [];
  const fleet = {
    devices: () => [only],
    device: (key: string) => (key === only.key ? only : undefined),
    onChange: (listener: (change: FleetChange) => void) => void listeners.push(listener),
    wantRescan: () => {},
  };
  const pki = { checksumKey: DIGEST_KEY };
  const missed = { versionOf: () => undefined, add: jest.fn(async () => {}), clear: jest.fn(async () => {}) };
  const vault = createVault({ fleet, pki, missed, log: silentLog, delivered: () => delivered.map(tagOf) });
  return {
    ...vault,
    missed,
    announce: () => listeners.forEach((listener) => listener({ device: KEY, paths: [PATH] })),
  };
}

describe('locate', () => {
  const found = (serial: string) => ({ kind: 'found', secret: { token: serial } });
  test.each([
    [
      'the first token with the newest',
      device([token('a', OLD), token('b', NEW), token('c', NEW)]),
      found('b'),
    ],
    ['the next when it goes', device([token('a', NEW, AWAY), token('b', NEW)]), found('b')],
    [
      'not with autoFailover off',
      device([token('a', NEW, AWAY), token('b', NEW)], { autoFailover: false }),
      { kind: 'unavailable' },
    ],
    ['only a stale token is left', device([token('a', NEW, AWAY), token('b', OLD)]), { kind: 'stale' }],
    ['only a blank token is left', device([token('a', NEW, AWAY), token('b')]), { kind: 'unavailable' }],
    [
      'an absent tombstone counts',
      device([token('a', sealed(null, 'a2'), AWAY), token('b', OLD)]),
      { kind: 'deleted' },
    ],
    ['no token', device([token('a', NEW, AWAY)]), { kind: 'unavailable' }],
    [
      'others have yet to report',
      device([token('a', undefined, UNSEEN), token('b', OLD)], {}, { settled: false }),
      { kind: 'unavailable' },
    ],
    [
      'a stranger does not count',
      device([token('a', NEW, { trust: 'waiting' }), token('b', OLD)]),
      found('b'),
    ],
    [
      'nobody has it',
      device([token('a'), token('b')]),
      { kind: 'absent', tokens: ['a', 'b'], complete: true },
    ],
    [
      'nobody in reach has it',
      device([token('a', undefined, AWAY), token('b')]),
      { kind: 'absent', tokens: ['b'], complete: false },
    ],
    [
      'damage may hide it',
      device([token('a', undefined, DAMAGED), token('b')], { policy: 'None' }),
      { kind: 'unreadable' },
    ],
    [
      'a sound mirror answers for a damaged token',
      device([token('a', undefined, DAMAGED), token('b')]),
      { kind: 'absent', tokens: ['b'], complete: false },
    ],
    ['the newest is broken', device([token('a', broken(NEW)), token('b', OLD)]), { kind: 'unreadable' }],
    [
      'a conflict',
      device([token('a', NEW), token('b', sealed('other', 'b3', 'a1'))]),
      { secret: { token: 'b', conflict: true } },
    ],
  ])('%s', (_name, tokens, expected) => {
    expect(vaultOf(tokens).locate(KEY, PATH)).toMatchObject(expected);
  });

  test('of equal plain data, the copy on which a hand edit would win serves', () => {
    const tokens = device([token('a', plain('same', 1, 1)), token('b', plain('same', 4, 2))]);
    expect(vaultOf(tokens).locate(KEY, PATH)).toMatchObject(found('b'));
  });

  test('after a restart, a version that reached a Secret shows that a token is stale', () => {
    const tokens = device([token('a', undefined, UNSEEN), token('b', OLD)]);
    expect(vaultOf(tokens, [OLD]).locate(KEY, PATH).kind).toBe('found');
    expect(vaultOf(tokens, [OLD, NEW]).locate(KEY, PATH).kind).toBe('stale');
  });
});

describe('read', () => {
  const answering = (valueOf: (path: string) => string) =>
    jest.fn<Token['read']>(async (paths) =>
      paths.map((path) => Entry.create({ path, data: dataOf(valueOf(path)) })),
    );

  test('500 readers share one call, and later ones need none', async () => {
    const read = answering(() => 'new');
    const vault = vaultOf(device([token('a', NEW, { read })]));
    const results = await Promise.all(Array.from({ length: 500 }, () => vault.read(KEY, PATH)));
    results.push(await vault.read(KEY, PATH));

    for (const result of results) expect(result).toMatchObject({ secret: { data: dataOf('new') } });
    expect(read.mock.calls).toEqual([[[PATH]]]);
  });

  test.each([
    [1000, 100, 2],
    [10, 1024 * 1024, 5],
  ])('%i secrets of %i bytes take %i calls', async (count, size, calls) => {
    const paths = Array.from({ length: count }, (_, index) => `path-${index}`);
    const index = new Map(paths.map((path) => [path, { ...sealed(path, 'a1'), path, size }]));
    const read = answering((path) => path);
    const vault = vaultOf(device([token('a', undefined, { index, read })]));

    const results = await Promise.all(paths.map((path) => vault.read(KEY, path)));
    expect(results).toMatchObject(paths.map((path) => ({ secret: { data: dataOf(path) } })));
    expect(read).toHaveBeenCalledTimes(calls);
  });

  test('a failed read moves to the next token, and is never taken for absence', async () => {
    const both = device([token('a', NEW), token('b', NEW, { read: answering(() => 'new') })]);
    expect(await vaultOf(both).read(KEY, PATH)).toMatchObject({ secret: { token: 'b' } });
    expect(await vaultOf(device([token('a', NEW), token('b', OLD)])).read(KEY, PATH)).toMatchObject({
      kind: 'unavailable',
    });
  });

  test("a person can read one token's copy although it is not served", async () => {
    const vault = vaultOf(
      device([token('a', NEW, AWAY), token('b', OLD, { read: answering(() => 'old') })]),
      [NEW],
    );
    expect(await vault.readCopy(KEY, PATH, 'b')).toMatchObject({ secret: { data: dataOf('old') } });
    expect(await vault.readCopy(KEY, PATH, 'a')).toMatchObject({ kind: 'unavailable' });
    expect(await vault.readCopy(KEY, PATH, 'z')).toMatchObject({
      message: expect.stringContaining('no token z'),
    });
  });

  test('data that is ahead of the index is served under its own version', async () => {
    const index = new Map([[PATH, plain('old')]]);
    const read = answering(() => {
      setImmediate(() => {
        index.set(PATH, plain('edited'));
        vault.announce();
      });
      return 'edited';
    });
    const vault = vaultOf(device([token('a', undefined, { index, read })]));

    expect(await vault.read(KEY, PATH)).toMatchObject({
      secret: { version: tagOf(plain('edited')), data: dataOf('edited') },
    });
    expect(read).toHaveBeenCalledTimes(1);
  });
});

describe('write', () => {
  const put = (merge: boolean): Change => ({
    path: PATH,
    action: { kind: 'put', data: dataOf('new'), merge, removeKeys: [], metadata: undefined },
  });
  /** A token that stores `NEW` whatever it is sent. */
  function accepting(serial: string, held?: Summary, fields: Partial<Token> = {}) {
    const index = new Map(held ? [[PATH, held]] : []);
    const write = async (mutations: readonly Mutation[]) => {
      index.set(PATH, NEW);
      const entry = Entry.create({ ...NEW, data: dataOf('new') });
      return mutations.map(() =>
        MutationResult.create({ outcome: { $case: 'applied', value: { entry, changed: true } } }),
      );
    };
    return token(serial, held, { index, write, ...fields });
  }

  test('its reply serves the copies and the readers', async () => {
    const vault = vaultOf(device([accepting('a', OLD), accepting('b', OLD), token('c', OLD, AWAY)]));
    expect(await vault.write(KEY, [put(true)])).toMatchObject([
      { tokens: ['a', 'b'], missed: [{ token: 'c' }] },
    ]);
    expect(await vault.read(KEY, PATH)).toMatchObject({ secret: { data: dataOf('new') } });
  });

  test('a reader that hears of it before the reply is served by the reply', async () => {
    const stored = accepting('a', OLD);
    let reading = Promise.resolve({});
    const write = async (mutations) => {
      const results = await stored.write(mutations);
      reading = vault.read(KEY, PATH);
      await new Promise(setImmediate);
      return results;
    };
    const read = jest.fn(async () => [Entry.create({ ...NEW, data: dataOf('new') })]);
    const vault = vaultOf(device([{ ...stored, write, read }]));
    await vault.write(KEY, [put(true)]);
    expect(await reading).toMatchObject({ secret: { data: dataOf('new') } });
    expect(read).not.toHaveBeenCalled();
  });

  test('a mirror that fails is named and does not fail the write', async () => {
    const vault = vaultOf(device([accepting('a', OLD), token('b', OLD)]));
    expect(await vault.write(KEY, [put(false)])).toMatchObject([
      { kind: 'written', tokens: ['a'], missed: [{ token: 'b', message: 'Unexpected call' }] },
    ]);
  });

  test('moves to the next token once the first is reported gone', async () => {
    const write = async () => {
      setImmediate(() => {
        Object.assign(first, AWAY);
        vault.announce();
      });
      throw new Error('Unplugged');
    };
    const first = token('a', OLD, { write });
    const vault = vaultOf(device([first, accepting('b', OLD)]));
    expect(await vault.write(KEY, [put(true)])).toMatchObject([{ kind: 'written', tokens: ['b'] }]);
  });

  test("stays with the first token while a mirror's index runs ahead of it", async () => {
    const mirror = new Map([[PATH, NEW]]);
    const index = new Map([[PATH, OLD]]);
    const sent: (string | undefined)[] = [];
    // Other replicas keep writing through this token, and each report of it comes after the mirror's.
    const write = async ([mutation]: readonly Mutation[]) => {
      sent.push(mutation?.change?.$case);
      index.set(PATH, mirror.get(PATH)!);
      mirror.set(PATH, sealed('new', `a${sent.length + 2}`));
      return [
        MutationResult.create({ outcome: { $case: 'refused', value: { reason: Refusal.VERSION_CONFLICT } } }),
      ];
    };
    const read = async () => [Entry.create({ path: PATH, data: dataOf('new') })];
    const tokens = [token('a', undefined, { index, write }), token('b', undefined, { index: mirror, read })];

    await vaultOf(device(tokens)).write(KEY, [put(true)]);
    expect(sent.at(-1)).toBe('put');
  });

  test('a call that fails says that the outcome is unknown', async () => {
    expect(await vaultOf(device([token('a', OLD)])).write(KEY, [put(false)])).toMatchObject([
      { reason: 'Unavailable', message: expect.stringContaining('may or may not') },
    ]);
  });

  const stale = () => [token('a', NEW, AWAY), accepting('b', OLD)];
  const primaryAway = () => [token('a', OLD, AWAY), accepting('b', OLD)];
  test.each<[string, Device, Change, string]>([
    ['a merge onto a stale token', device(stale()), put(true), 'Stale'],
    ['a rollback on a stale token', device(stale()), { path: PATH, action: { kind: 'rollback' } }, 'Stale'],
    [
      'a conditional write on a stale token',
      device(stale()),
      { ...put(false), expect: { version: tagOf(OLD) } },
      'Stale',
    ],
    [
      'a create over what an absent token has',
      device([token('a', NEW, AWAY), accepting('b')]),
      { ...put(false), expect: 'absent' },
      'Stale',
    ],
    [
      'a write over a hand edit that was not seen',
      device([accepting('a', plain('edited'))]),
      { ...put(false), expect: { version: tagOf(plain('old')) } },
      'VersionConflict',
    ],
    [
      'ReadOnly without its primary',
      device(primaryAway(), { policy: 'ReadOnly' }),
      put(false),
      'Unavailable',
    ],
    [
      'autoFailover off without the primary',
      device(primaryAway(), { autoFailover: false }),
      put(false),
      'Unavailable',
    ],
    [
      "None without the path's token",
      device([token('a', OLD, AWAY), accepting('b')], { policy: 'None' }),
      put(false),
      'Unavailable',
    ],
    [
      "a write over a conflict's loser",
      device([token('a', sealed('x', 'a3'), AWAY), accepting('b', sealed('y', 'b2'))]),
      put(false),
      'Stale',
    ],
  ])('refuses %s', async (_name, tokens, change, reason) => {
    expect(await vaultOf(tokens).write(KEY, [change])).toMatchObject([{ kind: 'refused', reason }]);
  });
});

describe('mirrorNow', () => {
  test('records a version that a token has long lacked, until every token is back and has it', async () => {
    const recorded = async (...tokens) => {
      const vault = vaultOf(device(tokens));
      await vault.mirrorNow(KEY);
      const { add, clear } = vault.missed;
      return clear.mock.calls.length > 0 ? 'cleared' : add.mock.lastCall[1];
    };
    const justNow = { ...NEW, version: { ...NEW.version, clock: Date.now() + 60_000 } };
    expect(await recorded(token('a', NEW), token('b', OLD, AWAY))).toEqual([[PATH, tagOf(NEW)]]);
    expect(await recorded(token('a', justNow), token('b', OLD, AWAY))).toEqual([]);
    expect(await recorded(token('a', NEW), token('b', undefined, UNSEEN))).toEqual([]);
    expect(await recorded(token('a', NEW), token('b', NEW))).toBe('cleared');
  });

  const source = () =>
    token('a', NEW, { read: async () => [Entry.create({ path: PATH, data: dataOf('new') })] });
  const full = async () => [
    MutationResult.create({
      outcome: { $case: 'refused', value: { reason: Refusal.NO_ROOM, message: 'It is full' } },
    }),
  ];
  const readOnly = TokenStatus.create({ store: { readOnlyReason: 'It cannot do ECDH' } });

  test.each([
    ['a full mirror', [source(), token('b', OLD, { write: full })], 'token b on node-b: It is full'],
    [
      'a mirror that cannot be written',
      [source(), token('b', OLD, { status: readOnly })],
      'It cannot do ECDH',
    ],
    ['a source that cannot be read', [token('a', NEW), token('b', OLD)], 'reading token a on node-a failed'],
  ])('reports %s, and the path as differing', async (_name, tokens, message) => {
    expect(await vaultOf(device(tokens)).mirrorNow(KEY)).toMatchObject({
      errors: [expect.stringContaining(message)],
      differences: [{ path: PATH, copies: [{ state: 'current' }, { state: 'behind' }] }],
    });
  });
});

test("the report dates another replica's copy", () => {
  const index = new Map([[PATH, OLD]]);
  const vault = vaultOf(device([token('a', NEW), token('b', undefined, { index })]));
  vault.announce();
  expect(vault.mirrorReport(KEY).lastSyncTime).toBeUndefined();
  index.set(PATH, NEW);
  vault.announce();
  expect(vault.mirrorReport(KEY).lastSyncTime).toBeDefined();
});
