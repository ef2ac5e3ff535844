import { hsmPools } from '@hsm/api/resources/hsm-pool';
import { configMaps } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { readMetrics } from '@hsm/testkit/metrics';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { type CardSandbox, expectPool, startCardSandbox } from '../testing/card-sandbox.ts';
import { expectQuiet } from '../testing/tenant.ts';

let sandbox: CardSandbox;

beforeAll(async () => {
  sandbox = await startCardSandbox({ nodes: 3, replicas: 2 });
});
afterAll(() => sandbox?.stop());

describe('three mirrored tokens', () => {
  let cards;

  beforeAll(async () => {
    cards = await sandbox.replaceCards(
      { serial: 'A1' },
      { node: 1, serial: 'B1' },
      { node: 2, serial: 'C1' },
    );
    await sandbox.applyDevice({ mirroring: { policy: 'Active', primaryNode: 'node-2' } });
    await sandbox.waitForTokens(3);
  });

  test('the pool lists each with its role and room', async () => {
    await sandbox.api().replaceSecret('db', { data: { password: 'hunter2' } });
    const room = { freeBytes: expect.any(Number), freeObjects: expect.any(Number) };
    const common = {
      trust: 'Approved',
      resourceName: 'hsm.j5t.io/generic',
      pinTries: 'Full',
      keyFingerprint: expect.any(String),
      room,
    };
    await expectPool(sandbox, {
      phase: 'Ready',
      totalDevices: 3,
      expectedPods: 3,
      aggregatedDevices: [
        { ...common, serialNumber: 'B1', nodeName: 'node-2', role: 'Primary' },
        { ...common, serialNumber: 'A1', role: 'Standby', mirroredFrom: 'B1', differingPaths: 0 },
        { ...common, serialNumber: 'C1', role: 'Standby', mirroredFrom: 'B1', differingPaths: 0 },
      ],
      reportingPods: Array(3).fill({ devicesFound: 1, discoveryStatus: 'completed', fresh: true }),
      mirroring: { enabled: true, primaryNode: 'node-2', mirroredNodes: ['node-1', 'node-3'] },
    });
    const metrics = await readMetrics(sandbox.operators[0]!);
    const labels = `device="${sandbox.namespace}/sandbox",token="A1",node="node-1"`;
    expect(metrics).toContain(`hsm_token_state{${labels},state="Healthy"} 1`);
    expect(metrics).toContain(`hsm_token_pin_tries_left{${labels}} 3`);
    expect(metrics).toContain(`hsm_token_total_bytes{${labels}}`);
  });

  test('a restart of the operators, and the rest after it, write nothing and check no PIN', async () => {
    for (const card of cards) card.resetCounts();
    const since = sandbox.audit.mark();
    await sandbox.restartOperators();
    await eventually(async () => expect((await sandbox.api().health()).active_nodes).toBe(3));
    await expectQuiet(sandbox, 2500);
    const writes = await sandbox.audit.writes({ since, user: sandbox.operatorUser });
    const resources = writes.map(({ objectRef }) => objectRef?.resource ?? '');
    expect(resources.filter((resource) => !/leases|reviews/.test(resource))).toEqual([]);
    expect(cards.map((card) => card.counts().C_Login)).toEqual([0, 0, 0]);
  });

  test('a frozen agent is noticed, and its token counts as missing after the grace period', async () => {
    const { agent } = sandbox.nodes[1]!;
    const failovers = (await sandbox.pool())!.mirroring!.failoverCount;
    agent.signal('SIGSTOP');
    try {
      await sandbox.expectToken(cards[1], 'AgentUnreachable');
      await sandbox.expectCondition('Degraded', 'AgentUnreachable');
      await expectPool(sandbox, {
        phase: 'Ready',
        mirroring: { primaryNode: 'node-1', failoverCount: failovers + 1 },
      });
      await sandbox.kube.patch(hsmPools, sandbox.poolRef, { spec: { gracePeriod: '6s' } });
      await expectPool(sandbox, { phase: 'Partial', availableDevices: 2 });
    } finally {
      agent.signal('SIGCONT');
    }
    await expectPool(sandbox, {
      phase: 'Ready',
      availableDevices: 3,
      mirroring: { failoverCount: failovers + 1 },
    });
    await sandbox.expectCondition('Degraded', undefined);
  });

  test('a deleted pool, or a deleted record of tokens, is written again', async () => {
    const { data } = (await sandbox.kube.get(configMaps, sandbox.ledgerRef))!;
    await sandbox.kube.delete(configMaps, sandbox.ledgerRef);
    await sandbox.kube.delete(hsmPools, sandbox.poolRef);
    await expectPool(sandbox, { availableDevices: 3 });
    await eventually(async () =>
      expect((await sandbox.kube.get(configMaps, sandbox.ledgerRef))?.data).toEqual(data),
    );
  });

  test('a spoilt record of tokens is reported, and closes none', async () => {
    await sandbox.kube.patch(configMaps, sandbox.ledgerRef, { data: { 'state.json': '{"tokens": oops' } });
    await sandbox.expectCondition('Degraded', 'RecordUnreadable');
    await expectPool(sandbox, { availableDevices: 3 });
    await sandbox.kube.delete(configMaps, sandbox.ledgerRef);
    await sandbox.expectCondition('Degraded', undefined);
  });
});
