import { expect, test } from '@jest/globals';
import { isConfirmedGone } from './source-deletion.ts';

const absent = { kind: 'absent', tokens: ['held'], complete: true };
const found = (...keys) => ({ kind: 'found', secret: { keys } });
const sealed = { tokenKey: 'key' };
const selecting = {
  spec: { keys: [{ key: 'a' }], template: { url: '{{ b }}' } },
  source: { keys: ['a', 'b'] },
};

test.each([
  ['a tombstone', { kind: 'deleted' }, {}, true],
  ['a tombstone while agents are starting', { kind: 'deleted' }, { settled: false }, false],
  ['absence from the token that held it', absent, { source: sealed }, true],
  ['absence of a sealed secret', absent, { source: { ...sealed, version: '17-0000000a' } }, false],
  ['absence while another token is away', { ...absent, complete: false }, { source: sealed }, false],
  ['absence from a replacement', { ...absent, tokens: ['new'] }, { token: { serial: 'new' } }, false],
  ['absence from a wiped token', absent, { source: sealed, token: { fingerprint: undefined } }, false],
  [
    'absence from a wiped token that is in use again',
    absent,
    { source: sealed, token: { fingerprint: 'new' } },
    false,
  ],
  ['absence from a plain token that holds others', absent, {}, true],
  ['absence from a plain token that is blank', absent, { token: { index: new Map() } }, false],
  [
    'absence from a plain token that was wiped and written to',
    absent,
    { token: { fingerprint: 'new' } },
    false,
  ],
  ['no answer', { kind: 'unavailable' }, {}, false],
  ['damage', { kind: 'unreadable' }, {}, false],
  ['a stale token', { kind: 'stale' }, {}, false],
  ['the loss of every selected key', found('c'), selecting, true],
  ['the loss of all but a key that a template uses', found('b'), selecting, false],
  ['a selection that never matched', found('c'), { ...selecting, source: {} }, false],
  ['other keys, when all are delivered', found('c'), {}, false],
])('%s', (_name, lookup, { spec = {}, source = {}, token = {}, settled = true }, expected) => {
  const holder = {
    serial: 'held',
    available: true,
    fingerprint: source.tokenKey,
    index: new Map([['other', {}]]),
    ...token,
  };
  const resource = { spec, status: { primaryDevice: 'held', source } };
  expect(isConfirmedGone(resource, { settled, tokens: [holder] }, lookup)).toBe(expected);
});
