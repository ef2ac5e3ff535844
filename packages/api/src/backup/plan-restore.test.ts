import { expect, test } from '@jest/globals';
import { planRestore } from './plan-restore.ts';

const values = (object) => new Map(Object.entries(object).map(([key, text]) => [key, Buffer.from(text)]));
const backup = [{ path: 'db', data: values({ user: 'app', password: 'one' }) }];

test.each([
  [undefined, false, 'create', { added: ['password', 'user'] }],
  [{ password: 'one', user: 'app' }, true, 'same', {}],
  [{ user: 'app', password: 'two' }, false, 'keep', { changed: ['password'] }],
  [{ user: 'app', password: 'on' }, true, 'overwrite', { changed: ['password'] }],
  [{ user: 'app', password: 'one', host: '' }, false, 'keep', { removed: ['host'] }],
])('over %j with overwrite %s: %s', (stored, overwrite, action, diff) => {
  expect(planRestore(backup, () => stored && values(stored), { overwrite })).toEqual([
    { action, secret: backup[0], diff: { added: [], changed: [], removed: [], ...diff } },
  ]);
});
