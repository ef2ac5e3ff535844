import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { hsmPools } from '@hsm/api/resources/hsm-pool';
import { nodes, secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { type CardSandbox, expectPool, startCardSandbox } from '../testing/card-sandbox.ts';

let sandbox: CardSandbox;
let card;

beforeAll(async () => {
  sandbox = await startCardSandbox({ nodes: 2, operatorEnv: { HSM_DEVICE_NAMESPACES: 'team' } });
  await sandbox.createNamespace('team');
  [card] = await sandbox.replaceCards({});
});
afterAll(() => sandbox?.stop());

const applyManifest = (metadata: object, spec: object) =>
  sandbox.kubectl(['apply', '-f', '-'], {
    input: JSON.stringify({ apiVersion: hsmDevices.apiVersion, kind: hsmDevices.kind, metadata, spec }),
    allowFailure: true,
  });

test('a missing library is named', async () => {
  await sandbox.applyDevice({ pkcs11: { libraryPath: '/no/such/module.so' } });
  expect(await sandbox.expectCondition('Stalled', 'LibraryNotFound')).toContain('/no/such/module.so');
  await expectPool(sandbox, { phase: 'Error' });
});

test('a missing PIN Secret, key or PIN is named, and a final line break is no part of a PIN', async () => {
  const metadata = { namespace: sandbox.namespace, name: 'late' };
  const put = (data: Record<string, string>) => sandbox.kube.apply(secrets, { metadata, stringData: data });
  await sandbox.applyDevice({ pkcs11: { pinSecret: undefined } });
  await sandbox.expectCondition('Stalled', 'PinSecretNotSet');
  await sandbox.applyDevice({ pkcs11: { pinSecret: { name: 'late', key: 'constructor' } } });
  expect(await sandbox.expectCondition('Stalled', 'PinSecretNotFound')).toContain('does not exist');
  await put({ other: TOKEN_PIN });
  await eventually(async () => expect((await sandbox.conditionOf('Ready'))?.message).toContain('has no key'));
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
  await expectPool(sandbox, { expectedPods: 0, availableDevices: 0 });
  await sandbox.kube.patch(nodes, { name: 'node-1' }, { metadata: { labels: { rack: 'top' } } });
  await expectPool(sandbox, { expectedPods: 1, availableDevices: 1 });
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
