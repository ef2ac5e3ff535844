import { expect, test } from '@jest/globals';
import { checkTokens } from './check-tokens.ts';

const healthy = {
  serial: 'A1',
  node: 'n',
  trust: 'approved',
  state: 'Ready',
  available: true,
  damage: [],
  warnings: [],
};
const away = (state) => ({ state, available: false, message: 'The operator says why.' });

function problems(tokens, mirror = {}) {
  const overview = {
    device: 'system/pico',
    tokens: tokens.map((token) => ({ ...healthy, ...token })),
    mirror: { policy: 'Active', differing: 0, errors: [], ...mirror },
  };
  return checkTokens(overview)
    .filter(({ level }) => level !== 'ok')
    .map(({ level, fix }) => `${level}: ${fix}`);
}

test.each([
  [away('Blank'), /^fault: kubectl hsm provision A1$/],
  [away('Locked'), /^fault: kubectl hsm unblock A1$/],
  [away('Absent'), /^fault: .*devices forget A1$/],
  [away('PinRejected'), /^fault: The operator says why/],
  [away('Faulty'), /^fault: The operator says why/],
  [{ ...away('NeedsLogin'), trust: 'waiting', serial: '$(id)' }, /^warning: .*approve '\$\(id\)'$/],
  [{ damage: ['page'] }, /^fault: .*accept-damage A1$/],
  [{ room: { usedObjects: 1, totalObjects: 120, usedBytes: 95, totalBytes: 100 } }, /^warning: Delete/],
])('%j gets its fix', (token, fix) => {
  expect(problems([token])).toEqual([expect.stringMatching(fix)]);
});

test('several tokens should be mirrored, unless all but one are forgotten', () => {
  expect(problems([{}, {}])).toEqual([]);
  expect(problems([{}, {}], { policy: 'None' })).toEqual([expect.stringContaining('patch hsmdevice pico')]);
  expect(problems([{}, { ...away('Absent'), trust: 'forgotten' }], { policy: 'None' })).toEqual([]);
});
