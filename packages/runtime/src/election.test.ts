import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { leadWhenElected } from './election.ts';
import { KubeError } from './kube/error.ts';
import { silentLog } from './log.ts';
import { untilAborted } from './pause.ts';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());
const tick = (ms) => jest.advanceTimersByTimeAsync(ms);

/** One Lease with the API server's conflict rule, so that minutes can pass in virtual time. */
function election() {
  const state = { lease: undefined };
  let revision = 0;
  const write = (lease) => {
    if (lease.metadata.resourceVersion !== state.lease?.metadata.resourceVersion)
      throw new KubeError('PUT', '/lease', 409, {});
    state.lease = { ...lease, metadata: { ...lease.metadata, resourceVersion: String(++revision) } };
    return state.lease;
  };
  const join = (identity) => {
    const stop = new AbortController();
    const replica = { isCutOff: false, state: 'waiting', stop };
    const call = (action) => async (_kind, lease) =>
      replica.isCutOff ? new Promise(() => {}) : action(lease);
    const kube = { get: call(() => state.lease), create: call(write), replace: call(write) };
    const lead = () => {
      replica.state = 'leading';
      return untilAborted(stop.signal);
    };
    leadWhenElected({ kube, identity, lease: { name: 'lease' }, log: silentLog }, stop.signal, lead).then(
      () => (replica.state = 'stopped'),
      () => (replica.state = 'lost'),
    );
    return replica;
  };
  return { join, state, write };
}

test('one replica leads, and hands over within a retry when it stops', async () => {
  const { join } = election();
  const [a, b] = [join('a'), join('b')];
  await tick(60_000);
  expect([a.state, b.state]).toEqual(['leading', 'waiting']);
  a.stop.abort();
  await tick(2001);
  expect([a.state, b.state]).toEqual(['stopped', 'leading']);
});

test('a leader that is cut off gives up before another takes over', async () => {
  const { join } = election();
  const [a, b] = [join('a'), join('b')];
  await tick(5000);
  a.isCutOff = true;
  await tick(10_000);
  expect([a.state, b.state]).toEqual(['lost', 'waiting']);
  await tick(8000);
  expect(b.state).toBe('leading');
});

test("a leader that finds another's name on the Lease stops without waiting for its deadline", async () => {
  const { join, state, write } = election();
  const a = join('a');
  await tick(1000);
  write({ ...state.lease, spec: { holderIdentity: 'b' } });
  await tick(3100);
  expect(a.state).toBe('lost');
});
