import { expect, test } from '@jest/globals';
import { violations, type Write } from './ledger.ts';

const write = (number: number, kind: Write['kind'], key = 'a', acknowledged = true) => ({
  number,
  kind,
  key,
  acknowledged,
});
const merges = [write(1, 'merge'), write(2, 'merge', 'b')];

test.each([
  ['both merges are served', merges, { a: '1', b: '2', latest: '2' }, [], 0],
  ['a merge is missing', merges, { b: '2', latest: '2' }, [], 1],
  ["a merge lives on in a conflict's loser", merges, { b: '2', latest: '2' }, [{ a: '1' }], 0],
  ['an older version is served', merges, { a: '1', latest: '1' }, [{ b: '2' }], 1],
  ['a deleted secret is back', [write(1, 'merge'), write(2, 'delete')], { a: '1', latest: '1' }, [], 2],
  [
    'a delete with no answer may have happened',
    [write(1, 'merge'), write(2, 'delete', 'a', false)],
    undefined,
    [],
    0,
  ],
])('the history check: %s', (_name, writes, served, losers, count) => {
  expect(violations(writes, served, losers)).toHaveLength(count);
});
