import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { hsmPools } from '@hsm/api/resources/hsm-pool';
import { configMaps, nodes, secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { readMetrics } from '@hsm/testkit/metrics';
import { TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { startCardSandbox, type CardSandbox } from './testing/card-sandbox.ts';

let sandbox: CardSandbox;

beforeAll(async () => {
  sandbox = await startCardSandbox({ nodes: 3, replicas: 2, operatorEnv: { HSM_DEVICE_NAMESPACES: 'team' } });
  await sandbox.createNamespace('team');
});
afterAll(() => sandbox?.stop());

const expectPool = (wanted: object) =>
  eventually(async () => expect(await sandbox.pool()).toMatchObject({ ...wanted }));
const ledger = () => ({ namespace: sandbox.namespace, name: 'hsm-secrets-operator-tokens' });
const followerApi = async () => sandbox.api(1 - sandbox.operators.indexOf(await sandbox.leader()));
const applyManifest = (metadata: object, spec: object) =>
  sandbox.kubectl(['apply', '-f', '-'], {
    input: JSON.stringify({ apiVersion: hsmDevices.apiVersion, kind: hsmDevices.kind, metadata, spec }),
    allowFailure: true,
  });

async function restartOperators(meanwhile?: () => Promise<unknown>) {
  await Promise.all(sandbox.operators.map(({ process }) => process.stop()));
  await meanwhile?.();
  await Promise.all(sandbox.operators.map(({ process }) => process.start()));
  await sandbox.leader();
}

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
    await expectPool({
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
    await restartOperators();
    await eventually(async () => expect((await sandbox.api().health()).active_nodes).toBe(3));
    await sleep(3000);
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
      await expectPool({
        phase: 'Ready',
        mirroring: { primaryNode: 'node-1', failoverCount: failovers + 1 },
      });
      await sandbox.kube.patch(hsmPools, sandbox.poolRef, { spec: { gracePeriod: '6s' } });
      await expectPool({ phase: 'Partial', availableDevices: 2 });
    } finally {
      agent.signal('SIGCONT');
    }
    await expectPool({ phase: 'Ready', availableDevices: 3, mirroring: { failoverCount: failovers + 1 } });
    await sandbox.expectCondition('Degraded', undefined);
  });

  test('a deleted pool, or a deleted record of tokens, is written again', async () => {
    const { data } = (await sandbox.kube.get(configMaps, ledger()))!;
    await sandbox.kube.delete(configMaps, ledger());
    await sandbox.kube.delete(hsmPools, sandbox.poolRef);
    await expectPool({ availableDevices: 3 });
    await eventually(async () => expect((await sandbox.kube.get(configMaps, ledger()))?.data).toEqual(data));
  });

  test('a spoilt record of tokens is reported, and closes none', async () => {
    await sandbox.kube.patch(configMaps, ledger(), { data: { 'state.json': '{"tokens": oops' } });
    await sandbox.expectCondition('Degraded', 'RecordUnreadable');
    await expectPool({ availableDevices: 3 });
    await sandbox.kube.delete(configMaps, ledger());
    await sandbox.expectCondition('Degraded', undefined);
  });

  test('a token that returns without its key waits for approval, and gets no data', async () => {
    const [wiped] = await sandbox.replaceCards({ serial: 'A1' });
    await sandbox.applyDevice();
    await sandbox.expectToken(wiped, 'Healthy');
    await sandbox.api().replaceSecret('db', { data: { password: 'hunter2' } });
    await sandbox.expectToken(wiped, { keyFingerprint: expect.any(String) });

    const [twin] = await sandbox.swapCards({ serial: 'A1' });
    await sandbox.expectToken(twin, { health: 'TokenReplaced', trust: 'Waiting' });
    await expect(sandbox.api().replaceSecret('db', { data: { password: 'x' } })).rejects.toThrow();
    expect(twin.counts().mutating).toBe(0);
    await sandbox.api().actOnToken('A1', 'approve');
    await sandbox.expectToken(twin, 'Healthy');
  });
});

describe('trust', () => {
  test('a later stranger gets no PIN and no data until it is approved, on any replica, even if the record is lost', async () => {
    const [first, stranger] = await sandbox.replaceCards({}, { node: 1, unplugged: true });
    await sandbox.applyDevice();
    await sandbox.expectToken(first, 'Healthy');
    await expectPool({ reportingPods: Array(3).fill({ discoveryStatus: 'completed' }) });
    await sandbox.api().replaceSecret('db', { data: { password: 'hunter2' } });

    await stranger.plug();
    await sandbox.expectToken(stranger, { health: 'TokenNotApproved', trust: 'Waiting', available: false });
    await restartOperators(() => sandbox.kube.delete(configMaps, ledger()));
    const api = await followerApi();
    await eventually(async () => expect((await api.tokenAvailability()).devices[first.serial]).toBe(true));
    expect(stranger.counts()).toMatchObject({ C_Login: 0, mutating: 0 });

    await eventually(() => api.actOnToken(stranger.serial, 'approve'));
    await sandbox.expectToken(stranger, {
      health: 'Healthy',
      differingPaths: 0,
      keyFingerprint: expect.any(String),
    });

    await api.actOnToken(stranger.serial, 'forget');
    await sandbox.expectToken(stranger, 'TokenForgotten');
    await eventually(async () => expect(await sandbox.entryOf(stranger)).not.toHaveProperty('room'));
    await stranger.unplug();
    await expectPool({ phase: 'Ready', aggregatedDevices: [{ serialNumber: first.serial }] });
    await expect(api.actOnToken('NOSUCH', 'approve')).rejects.toThrow(/No token has that serial/);
  });

  test('with no token at first, the first to appear is approved, and so is one that the spec names', async () => {
    const [first, named] = await sandbox.replaceCards({ unplugged: true }, { node: 1, unplugged: true });
    await sandbox.applyDevice({ approvedTokens: [named.serial] });
    await sandbox.expectCondition('Ready', 'NoToken');
    await expectPool({ phase: 'Pending' });
    const lines = (await sandbox.logs()).split('\n').filter((line) => line.includes('"NoToken"'));
    expect(lines).toContainEqual(expect.stringContaining('No token is available'));
    await first.plug();
    await sandbox.expectToken(first, 'Healthy');
    await named.plug();
    await sandbox.expectToken(named, 'Healthy');
  });

  test('of two tokens on one node, only the selected one is sent the PIN', async () => {
    const [other, wanted] = await sandbox.replaceCards({ pin: '999999', kind: 'nitrokey' }, {});
    await sandbox.applyDevice({ pkcs11: { tokenLabel: 'Pico-HSM' } });
    await sandbox.expectToken(wanted, 'Healthy');
    expect(await sandbox.entryOf(other)).toBeUndefined();
    expect(other.counts().C_Login).toBe(0);
  });

  test('a second token with the same serial is reported and not used', async () => {
    const [card, twin] = await sandbox.replaceCards(
      { serial: 'SAME' },
      { node: 1, serial: 'SAME', unplugged: true },
    );
    await sandbox.applyDevice();
    await sandbox.expectToken(card, 'Healthy');
    await twin.plug();
    expect(await sandbox.expectCondition('Degraded', 'DuplicateSerial')).toContain('node-2');
    expect(twin.counts().C_Login).toBe(0);
  });
});

describe('settings that cannot work', () => {
  let card;

  beforeAll(async () => {
    [card] = await sandbox.replaceCards({});
  });

  test('a missing library is named', async () => {
    await sandbox.applyDevice({ pkcs11: { libraryPath: '/no/such/module.so' } });
    expect(await sandbox.expectCondition('Stalled', 'LibraryNotFound')).toContain('/no/such/module.so');
    await expectPool({ phase: 'Error' });
  });

  test('a missing PIN Secret, key or PIN is named, and a final line break is no part of a PIN', async () => {
    const metadata = { namespace: sandbox.namespace, name: 'late' };
    const put = (data: Record<string, string>) => sandbox.kube.apply(secrets, { metadata, stringData: data });
    await sandbox.applyDevice({ pkcs11: { pinSecret: undefined } });
    await sandbox.expectCondition('Stalled', 'PinSecretNotSet');
    await sandbox.applyDevice({ pkcs11: { pinSecret: { name: 'late', key: 'constructor' } } });
    expect(await sandbox.expectCondition('Stalled', 'PinSecretNotFound')).toContain('does not exist');
    await put({ other: TOKEN_PIN });
    await eventually(async () =>
      expect((await sandbox.conditionOf('Ready'))?.message).toContain('has no key'),
    );
    await put({ constructor: `${TOKEN_PIN}\n\n` });
    expect(await sandbox.expectCondition('Stalled', 'PinInvalid')).toContain('one line');
    await put({ constructor: '123' });
    await eventually(async () => expect((await sandbox.conditionOf('Ready'))?.message).toContain('6 to 15'));
    expect(card.counts().C_Login).toBe(0);
    await put({ constructor: `${TOKEN_PIN}\r\n` });
    await sandbox.expectCondition('Ready', 'Ready');
    expect(card.counts().wrongPins).toBe(0);
  });

  test('only the PIN Secrets referred to are watched', async () => {
    const reads = (await sandbox.audit.entries({ user: sandbox.operatorUser })).filter(
      ({ verb, objectRef }) => verb === 'list' && objectRef?.resource === 'secrets',
    );
    const unfiltered = reads.filter(({ requestURI }) => !/(field|label)Selector=/.test(requestURI));
    expect(reads.map(({ objectRef }) => objectRef?.name)).toContain('late');
    expect(unfiltered).toEqual([]);
  });

  test('nodeSelector follows the labels of nodes', async () => {
    await sandbox.applyDevice({ nodeSelector: { rack: 'top' } });
    await eventually(async () =>
      expect(await sandbox.pool()).toMatchObject({ expectedPods: 0, availableDevices: 0 }),
    );
    await sandbox.kube.patch(nodes, { name: 'node-1' }, { metadata: { labels: { rack: 'top' } } });
    await expectPool({ expectedPods: 1, availableDevices: 1 });
  });

  test('a token of another kind than deviceType is used, and named', async () => {
    await sandbox.applyDevice({ deviceType: 'SmartCard-HSM' });
    expect(await sandbox.expectCondition('FieldsIgnored', 'NoEffect')).toContain(
      `${card.serial} is of kind pico`,
    );
    await sandbox.expectToken(card, { health: 'Healthy', resourceName: 'hsm.j5t.io/smartcard-hsm' });
    await sandbox.applyDevice({ deviceType: 'PicoHSM' });
    await sandbox.expectCondition('FieldsIgnored', undefined);
  });

  test('a field without effect gets a condition', async () => {
    await sandbox.applyDevice({
      discovery: { devicePath: { path: '/dev/sc-hsm*', permissions: '0666' } },
      mirroring: { primaryNode: 'node-9' },
    });
    expect(await sandbox.expectCondition('FieldsIgnored', 'NoEffect')).toMatch(/permissions.*node-9/);
  });

  test("a device outside the allowed namespaces, or naming another namespace's PIN, reaches no token", async () => {
    await sandbox.removeDevice();
    card.resetCounts();
    const spec = {
      deviceType: 'Generic',
      pkcs11: { libraryPath: sandbox.libraryPath, pinSecret: sandbox.pinSecret },
    };
    const outside = { namespace: await sandbox.createNamespace(), name: 'mine' };
    const inside = { namespace: 'team', name: 'mine' };
    await applyManifest(outside, spec);
    await applyManifest(inside, spec);
    await sandbox.expectCondition('Stalled', 'NamespaceNotAllowed', outside);
    await sandbox.expectCondition('Stalled', 'PinSecretForbidden', inside);
    expect(await sandbox.kube.list(hsmPools, { namespace: outside.namespace })).toEqual([]);
    expect(card.counts().C_Login).toBe(0);
  });

  test.each([
    [{ deviceType: 'Floppy' }, /deviceType/],
    [{ access: [{ paths: ['db'] }] }, /needs namespaces or a namespaceSelector/],
    [{ discovery: { usb: [{ vendorId: 'pico', productId: '4230' }] } }, /vendorId/],
    [{ mirroring: { syncInterval: -1 } }, /syncInterval/],
    [
      {
        access: [{ paths: ['db'], namespaceSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } }],
      },
      /In and NotIn need values/,
    ],
  ])('%j is refused at admission', async (spec, message) => {
    const { stderr } = await applyManifest(
      { namespace: 'team', name: 'bad' },
      { deviceType: 'Generic', ...spec },
    );
    expect(stderr).toMatch(message);
  });
});
