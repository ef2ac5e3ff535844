import { setImmediate } from 'node:timers/promises';
import { silentLog } from '@hsm/runtime/log';
import { expect, test } from '@jest/globals';
import { Values } from '../vault/values.ts';
import { RedoneWrites } from './redone-writes.ts';
import { AWAY, dataOf, device, DIGEST_KEY, sealed, token } from './testing/facts.ts';

/** Token a left inside a write of "cut", which b then made at second 3 and has written over since. */
async function writtenOnReturn(held) {
  const written = [];
  const write = (mutations) => Promise.resolve(written.push(...mutations));
  const other = token('b', sealed('later', 'b9', 'a1', 'b3'));
  const away = token('a', sealed('old', 'a1'), AWAY);
  const redone = new RedoneWrites(new Values(() => DIGEST_KEY), silentLog);
  redone.add(device([away, other]), away, { ...sealed('cut', 'b3', 'a1'), data: dataOf('cut') });
  redone.settle(device([token('a', held, { write }), other]));
  await setImmediate();
  return written;
}

test("a copy with the write's data takes the second attempt's version, if it is still there", async () => {
  const held = sealed('cut', 'a2', 'a1');
  expect(await writtenOnReturn(held)).toMatchObject([
    {
      expect: { value: held.version },
      change: { $case: 'copy', value: { version: sealed('cut', 'b3').version, data: dataOf('cut') } },
    },
  ]);
});

test.each([
  ['was changed elsewhere', sealed('something else', 'a2', 'a1')],
  ['was deleted elsewhere', sealed(null, 'a2', 'a1')],
  ['the write never reached', sealed('old', 'a1')],
])('a copy that %s is left alone', async (_, held) => {
  expect(await writtenOnReturn(held)).toEqual([]);
});
