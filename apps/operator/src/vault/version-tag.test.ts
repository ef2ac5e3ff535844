import { expect, test } from '@jest/globals';
import { formatTag, isOlder, parseTag, versionTime } from './version-tag.ts';

const T = 1_757_000_000_000;
const sealed = (clock: number, writer = 7) => formatTag({ kind: 'sealed', clock, writer });
const plain = (origin: number, content: number, rest = {}) =>
  formatTag({
    kind: 'plain',
    counter: 0,
    time: 0,
    timeIsBound: false,
    copiedAt: 0,
    origin,
    content,
    ...rest,
  });
const [A, B, TOMBSTONE] = [0xa, 0xb, 1];

test.each([
  ['an earlier sealed version', sealed(T), sealed(T + 1), true],
  ['the same sealed version', sealed(T), sealed(T), false],
  ['a later sealed version', sealed(T + 1, 1), sealed(T), false],
  ['a tie of clocks, by writer', sealed(T, 1), sealed(T, 2), true],
  ['plain objects after sealing', plain(B, 2, { counter: 9, time: T }), sealed(T + 1), true],
  ['a sealed version after plain objects', sealed(T + 1), plain(A, 2, { counter: 9, time: T }), false],
  ['plain objects written since sealing', plain(A, 2, { counter: 1, time: T + 1 }), sealed(T), false],
  ['a hand edit on the serving token', plain(A, 3), plain(A, 2), false],
  ['objects rewritten by hand without metadata', plain(A, 3), plain(A, 2, { counter: 4, time: T }), false],
  ['a token put back to an earlier state', plain(A, 3, { time: T }), plain(A, 2, { time: T + 1 }), true],
  ['the same data on another token', plain(B, 2, { counter: 1 }), plain(A, 2, { counter: 5 }), false],
  ['a token that missed a hand edit', plain(B, 2), plain(A, 3), true],
  ['a mirror that missed a hand edit', plain(A, 2, { copiedAt: T }), plain(A, 3), true],
  ['a lower counter', plain(B, 2, { counter: 2 }), plain(A, 3, { counter: 3 }), true],
  ['a higher counter', plain(B, 2, { counter: 4 }), plain(A, 3, { counter: 3 }), false],
  [
    'a recreated secret',
    plain(B, 2, { counter: 1, time: T + 1 }),
    plain(A, 3, { counter: 7, time: T }),
    false,
  ],
  [
    'a token that missed a delete',
    plain(B, 2, { counter: 7, time: T }),
    plain(A, TOMBSTONE, { time: T + 1 }),
    true,
  ],
  ['an untimed copy after a delete', plain(B, 2, { counter: 7 }), plain(A, TOMBSTONE, { time: T }), true],
  [
    'an old version that was copied late',
    plain(B, 2, { counter: 2, time: T + 1, timeIsBound: true }),
    plain(A, 3, { counter: 3, time: T }),
    true,
  ],
  ['anything after an unknown tag', sealed(T), '', false],
])('isOlder: %s', (_name, offered, applied, expected) => {
  expect(isOlder(offered, applied)).toBe(expected);
});

test.each(['1757000000000-9f3a1c2e', 'plain-3-1757000000000c-0badcafe-0000000a-1757000000001'])(
  'the stored tag %s is read exactly',
  (tag) => {
    expect(formatTag(parseTag(tag)!)).toBe(tag);
    expect(versionTime(tag)).toBe('2025-09-04T15:33:20.000Z');
  },
);

test('hand-written objects have no time', () => {
  expect(versionTime(plain(A, 2))).toBeUndefined();
});
