import { beforeEach, expect, test } from '@jest/globals';
import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import { TokenState, TokenStatus } from '@hsm/protocol/agent';
import { recordOf, type LedgerState } from './ledger.ts';
import { approve, reviewTrust } from './trust.ts';

const GRACE_MS = 1000;
const deviceWith = (spec = {}, uid = 'uid') => ({ metadata: { uid }, spec }) as HSMDevice;
const keyed = (serial: string, keyFingerprint: string) => ({ serial, store: { keyFingerprint } });

let state: LedgerState;
beforeEach(() => {
  state = { tokens: [], enrolments: {} };
});

function see(
  tokens: (string | object)[],
  { resource = deviceWith(), pool, allAgentsReported = true, now = 1 } = {},
) {
  const sightings = tokens.map((token) => ({
    node: 'node',
    status: TokenStatus.create(typeof token === 'string' ? { serial: token } : token),
  }));
  reviewTrust(state, [{ resource, pool, sightings, allAgentsReported, gracePeriodMs: GRACE_MS }], now);
  return Object.fromEntries(state.tokens.map(({ serial, trust }) => [serial, trust]));
}

test('tokens are approved until every agent has reported', () => {
  expect(see(['A'], { allAgentsReported: false })).toEqual({ A: 'approved' });
  expect(see(['A', 'B'])).toEqual({ A: 'approved', B: 'approved' });
  expect(see(['A', 'B', 'C'], { allAgentsReported: false })).not.toHaveProperty('C');
});

test('with none at first, the first to appear is approved', () => {
  see([]);
  see(['A'], { now: 10 * GRACE_MS });
  expect(see(['A', 'B'], { now: 10 * GRACE_MS })).toEqual({ A: 'approved' });
});

test('a silent agent keeps the door open only for the grace period', () => {
  see(['A'], { allAgentsReported: false });
  expect(see(['A', 'B'], { allAgentsReported: false, now: 2 * GRACE_MS })).toEqual({ A: 'approved' });
});

test('a serial in the spec approves a token, unless it was forgotten', () => {
  const resource = deviceWith({ approvedTokens: ['B'], discovery: { usb: [{ serialNumber: 'C' }] } });
  see(['A']);
  expect(Object.keys(see(['A', 'B', 'C', 'D'], { resource }))).toEqual(['A', 'B', 'C']);
  recordOf(state, 'B')!.trust = 'forgotten';
  expect(see(['B'], { resource }).B).toBe('forgotten');
});

test.each([
  ['another key', keyed('A', 'other')],
  ['no key', keyed('A', '')],
  ['no PIN', { serial: 'A', state: TokenState.BLANK }],
])('a token that returns under its serial with %s is another token', (_name, token) => {
  see([keyed('A', 'first')]);
  expect(see(['A']).A).toBe('approved');
  expect(see([token]).A).toBe('replaced');
  expect(see(['A']).A).toBe('replaced');
});

test('a known key under a new serial retires the old record', () => {
  see([keyed('A', 'key')]);
  approve(state, deviceWith(), { serial: 'B', node: 'node' }, 2);
  expect(see([keyed('B', 'key')])).toEqual({ A: 'forgotten', B: 'approved' });
});

test('a forgotten token that is approved again is marked as returned, unless it is the only one', () => {
  see(['A', 'B']);
  const comeBack = (serial: string) => approve(state, deviceWith(), { serial, node: 'node' }, 7).returnedAt;
  for (const record of state.tokens) record.trust = 'forgotten';
  expect(comeBack('A')).toBeUndefined();
  expect(comeBack('B')).toBe(7);
});

test('a recreated device approves afresh, and keeps the PIN history', () => {
  see(['A']);
  recordOf(state, 'A')!.pins.rejected.push('wrong');
  see(['A'], { resource: deviceWith({}, 'recreated') });
  expect(recordOf(state, 'A')).toMatchObject({ owner: 'recreated', pins: { rejected: ['wrong'] } });
});

test.each([
  ['first', ['B', 'A']],
  ['last', ['A', 'B']],
])('a forgotten token that recreated devices find %s is marked as returned', (_name, order) => {
  see(['A', 'B']);
  recordOf(state, 'B')!.trust = 'forgotten';
  for (const now of [7, 8]) {
    see(order, { resource: deviceWith({}, `recreated at ${now}`), now });
    expect(['A', 'B'].map((serial) => recordOf(state, serial)!.returnedAt)).toEqual([undefined, 7]);
  }
});

test("a lost ledger takes its approvals from the device's own pool, and admits no stranger", () => {
  const aggregatedDevices = [
    { serialNumber: 'AWAY', trust: 'Approved' },
    { serialNumber: 'WIPED', trust: 'Approved', keyFingerprint: 'key' },
    { serialNumber: 'RETIRED', trust: 'Forgotten' },
    { serialNumber: 'STRANGER', trust: 'Waiting' },
  ];
  const poolOf = (uid) => ({ metadata: { ownerReferences: [{ uid }] }, status: { aggregatedDevices } });
  expect(see([], { pool: poolOf('another') })).toEqual({});
  expect(see([keyed('WIPED', ''), 'RETIRED', 'STRANGER', 'NEW'], { pool: poolOf('uid') })).toEqual({
    AWAY: 'approved',
    WIPED: 'replaced',
    RETIRED: 'forgotten',
  });
});
