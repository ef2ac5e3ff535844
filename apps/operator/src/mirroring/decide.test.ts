import type { Summary, Version } from '@hsm/protocol/secret';
import { describe, expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import type { Token } from '../fleet/fleet.ts';
import { decide } from './decide.ts';
import { lineageOf } from './lineage.ts';
import { originOf, stampOf } from './stamp.ts';
import { at, AWAY, broken, DAMAGED, PATH, plain, sealed, token, UNSEEN } from './testing/facts.ts';

const states = (tokens: Token[]) =>
  decide(tokens, PATH)
    .standings.map(({ state }) => state)
    .join(' ');
const statesOf = (held: (Summary | undefined)[]) =>
  states(held.map((each, index) => token('abcd'[index]!, each)));

/** A version written through the operator over these plain objects. */
const over = (...replaced: Summary[]) =>
  sealed(
    'new',
    'a50',
    ...replaced.flatMap((summary) => lineageOf({ summary, stamp: stampOf(summary, 'a') })),
  );
/** Our mirror's copy of another token's plain objects. */
const copyOf = (original: Summary, serial: string, seconds: number): Summary => ({
  ...original,
  plain: false,
  ancestors: [{ writer: originOf(serial), clock: at(seconds) }],
});

const ORDERED: [string, (Summary | undefined)[], string][] = [
  ['tokens agree', [sealed('x', 'a1'), sealed('x', 'a1')], 'current current'],
  ['one lacks the path', [undefined, sealed('x', 'a1')], 'missing current'],
  [
    'two stale tokens do not outvote one',
    [sealed('x', 'a1'), sealed('x', 'a1'), sealed('y', 'c2', 'a1')],
    'behind behind current',
  ],
  ['a token skipped versions', [sealed('x', 'a1'), sealed('z', 'b9', 'a4', 'c7')], 'behind current'],
  ['a delete was missed', [sealed('x', 'a1'), sealed(null, 'a2')], 'behind current'],
  ['changed apart', [sealed('x', 'a2', 'a1'), sealed('y', 'b3', 'a1')], 'conflicting current'],
  ['changed apart in one millisecond', [sealed('x', 'a2'), sealed('y', 'b2')], 'conflicting current'],
  ['changed apart to the same data', [sealed('x', 'a2', 'a1'), sealed('x', 'b3', 'a1')], 'behind current'],
  [
    'a delete that did not see a write',
    [sealed('x', 'a2', 'a1'), sealed(null, 'b3', 'a1')],
    'conflicting current',
  ],
  [
    'created again after a tombstone was dropped',
    [sealed(null, 'a2', 'a1'), sealed('y', 'b3')],
    'behind current',
  ],
  [
    'a write that did not see a delete',
    [sealed(null, 'a2', 'a1'), sealed('y', 'b3', 'a1')],
    'conflicting current',
  ],
  ['a broken copy of the newest', [broken(sealed('x', 'a1')), sealed('x', 'a1')], 'behind current'],
  ['the newest is broken', [broken(sealed('y', 'a2')), sealed('x', 'a1')], 'current behind'],

  ['a higher counter', [plain('x', 2, 1), plain('y', 3, 2), plain('x', 2, 1)], 'behind current behind'],
  ['counters without timestamps', [plain('x', 2), plain('y', 10)], 'behind current'],
  ['the same data under other counters', [plain('x', 1, 1), plain('x', 4, 2)], 'current current'],
  ['a counter that began again', [plain('x', 7, 1), plain('y', 1, 5)], 'behind current'],
  ['a small counter after Unix seconds', [plain('x', 1_757_000_001), plain('y', 3, 5)], 'behind current'],
  [
    'a tombstone at 0 after a write',
    [plain('x', 7, 1), plain(null, 0, 2), plain('x', 7, 1)],
    'behind current behind',
  ],
  ['a write after a tombstone', [plain(null, 0, 2), plain('y', 1, 3)], 'behind current'],
  ['a tombstone against an untimed counter', [plain('x', 7), plain(null, 0, 2)], 'behind current'],
  ['a tombstone against hand-written objects', [plain('x'), plain(null, 0, 2)], 'conflicting current'],
  ['an old version copied late', [plain('x', 2, 9, 'c'), plain('y', 3, 5)], 'behind current'],
  [
    'a deleted version copied late',
    [plain(null, 0, 3), plain('x', 7, 4, 'c'), plain('x', 7, 1)],
    'current behind behind',
  ],
  [
    'a copy made after a delete, its original gone',
    [plain(null, 0, 3), plain('x', 7, 4, 'c')],
    'conflicting current',
  ],
  ['one counter written twice', [plain('x', 3, 1), plain('y', 3, 2)], 'conflicting current'],
  ['a later write under a lower counter', [plain('x', 5, 1), plain('y', 3, 2)], 'conflicting current'],
  ['broken metadata', [broken(plain('x')), plain('y', 1, 1)], 'conflicting current'],

  [
    'a write over plain objects',
    [over(plain('x', 3, 1)), plain('x', 3, 1), plain('w', 2, 0)],
    'current behind behind',
  ],
  ['a write over hand-written objects', [over(plain('x')), plain('x')], 'current behind'],
  [
    'a write that did not see a hand edit',
    [over(plain('x', 3, 1)), plain('edited', 3, 1)],
    'current conflicting',
  ],
  ['a write that never saw the plain objects', [sealed('y', 'a50'), plain('x', 3, 1)], 'current conflicting'],
  [
    'an offline write over plain objects',
    [sealed('y', 'a50', { clock: 3, writer: 0 }), plain('x', 3, 1)],
    'current behind',
  ],
  ['the predecessor wrote after we did', [sealed('y', 'a50'), plain('x', 1, 60)], 'conflicting current'],
];

describe.each(ORDERED)('%s', (_name, held, expected) => {
  test('gives the same verdict in any order of tokens', () => {
    expect(statesOf(held)).toBe(expected);
    expect(statesOf(held.toReversed())).toBe(expected.split(' ').toReversed().join(' '));
  });
});

test.each([
  ['hand-written objects differ', [plain('x'), plain('y')], 'current conflicting'],
  [
    'a hand edit under an unchanged version',
    [plain('y', 3, 1), plain('x', 3, 9, 'a')],
    'current conflicting',
  ],
  [
    "a hand edit that the predecessor's copy missed",
    [plain('y'), plain('x', 1, 9, 'a')],
    'current conflicting',
  ],
  ['our copy follows a hand edit', [copyOf(plain('x'), 'b', 1), plain('y')], 'behind current'],
  ['our later copy wins', [copyOf(plain('x'), 'd', 1), copyOf(plain('y'), 'd', 2)], 'behind current'],
  [
    "our copy is kept from a third token's objects",
    [plain('y'), copyOf(plain('x'), 'd', 1)],
    'current conflicting',
  ],
])('plain objects: %s', (_name, held, expected) => {
  expect(statesOf(held)).toBe(expected);
});

const RETURNED = { returnedAt: at(10) };

test.each([
  [
    'an absent token still counts',
    [token('a', sealed('y', 'a2'), AWAY), token('b', sealed('x', 'a1'))],
    'current behind',
  ],
  [
    'an unseen token is unknown',
    [token('a', undefined, UNSEEN), token('b', sealed('x', 'a1'))],
    'unknown current',
  ],
  [
    'damage is not absence',
    [token('a', undefined, DAMAGED), token('b', sealed('x', 'a1'))],
    'unknown current',
  ],
  [
    'of unordered copies, one in reach serves',
    [token('a', plain('x'), AWAY), token('b', plain('y'))],
    'conflicting current',
  ],
  [
    "a returned token's own path is held back",
    [token('a', sealed('x', 'a1'), RETURNED), token('b')],
    'conflicting missing',
  ],
  ['unless written since', [token('a', sealed('x', 'a11'), RETURNED), token('b')], 'current missing'],
  ['or shared', [token('a', sealed('x', 'a1'), RETURNED), token('b', sealed('x', 'a1'))], 'current current'],
  ['or it is the only token', [token('a', sealed('x', 'a1'), RETURNED)], 'current'],
])('%s', (_name, tokens, expected) => {
  expect(states(tokens)).toBe(expected);
});

describe('over any history of writes and copies', () => {
  const place = fc.nat(2);
  const step = fc.oneof(
    fc.record({ write: place, deletes: fc.boolean(), skew: fc.integer({ min: -20, max: 20 }) }),
    fc.record({ from: place, to: place }),
  );
  /** `seen` is the exact set of writes that a version was built on, which a version vector only sums up. */
  interface Written {
    summary: Summary;
    seen: Set<number>;
    id: number;
  }

  function play(steps: ({ write: number; deletes: boolean; skew: number } | { from: number; to: number })[]) {
    const held: (Written | undefined)[] = [undefined, undefined, undefined];
    const writes: Written[] = [];
    for (const [id, action] of steps.entries()) {
      if ('write' in action) {
        const parent = held[action.write];
        const lineage: Version[] = parent ? [parent.summary.version!, ...parent.summary.ancestors] : [];
        const clock = Math.max(at(100 + id + action.skew), ...lineage.map((each) => each.clock + 1));
        const summary = {
          ...sealed(action.deletes ? null : `${id}`, 'a0', ...lineage),
          version: { clock, writer: action.write + 1 },
        };
        writes.push((held[action.write] = { summary, id, seen: new Set([id, ...(parent?.seen ?? [])]) }));
      } else if (
        /^current (behind|missing)$/.test(statesOf([held[action.from]?.summary, held[action.to]?.summary]))
      ) {
        held[action.to] = held[action.from];
      }
    }
    return { held, writes };
  }

  test('no value leaves every token unless a later write was built on it', async () => {
    await fc.assert(
      fc.property(fc.array(step, { maxLength: 30 }), (steps) => {
        const { held, writes } = play(steps);
        for (const { id, summary } of writes) {
          const builtOn = writes.some((other) => other.id !== id && other.seen.has(id));
          expect(summary.deleted || builtOn || held.some((each) => each?.id === id)).toBe(true);
        }
      }),
      { numRuns: 3000 },
    );
  });

  test('the highest version is current, and what it was built on is never a conflict', async () => {
    await fc.assert(
      fc.property(fc.array(step, { minLength: 1, maxLength: 30 }), (steps) => {
        const held = play(steps).held.filter((each) => each !== undefined);
        const found = statesOf(held.map(({ summary }) => summary)).split(' ');
        const winner = held[found.indexOf('current')];
        for (const [index, { id, summary }] of held.entries()) {
          expect(summary.version!.clock).toBeLessThanOrEqual(winner!.summary.version!.clock);
          if (winner!.seen.has(id)) expect(found[index]).not.toBe('conflicting');
        }
      }),
      { numRuns: 3000 },
    );
  });
});

test('plain copies in any mix have a newest, and hand-written data is never overwritten', async () => {
  const maybe = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined });
  const copy = fc.oneof(
    fc.constantFrom('x', 'y', 'z').map((value) => plain(value)),
    fc.nat(5).map((seconds) => plain(null, 0, seconds)),
    fc
      .tuple(
        fc.constantFrom('p', 'q'),
        fc.integer({ min: 1, max: 4 }),
        maybe(fc.nat(5)),
        maybe(fc.constant('d')),
      )
      .map((fields) => plain(...fields)),
  );
  await fc.assert(
    fc.property(fc.array(copy, { minLength: 1, maxLength: 4 }), (held) => {
      const found = statesOf(held).split(' ');
      expect(found).toContain('current');
      for (const [index, { metadata }] of held.entries()) {
        if (metadata?.labels.size === 0) expect(found[index]).not.toBe('behind');
      }
    }),
    { numRuns: 3000 },
  );
});
