import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { configMaps, secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { readMetrics } from '@hsm/testkit/metrics';
import { runCommand } from '@hsm/testkit/run-command';
import type { ModelCard } from '@hsm/testkit/tokens/card-model';
import { TOKEN_PIN, TOKEN_SO_PIN } from '@hsm/testkit/tokens/soft-token';
import { startCardSandbox, type CardSandbox } from './testing/card-sandbox.ts';
import { refuseWrites } from './testing/write-barrier.ts';

const WRONG_PIN = 'wrong-9157';
const LEDGER = 'hsm-secrets-operator-tokens';
const JOURNAL = 'hsm-secrets-operator-pin-rotations';
const CHECKSUM_KEY = 'hsm-secrets-operator-checksum-key';
/** How long to watch for something that must not happen. */
const QUIET_MS = 1500;

let sandbox: CardSandbox;

beforeAll(async () => {
  // Without the Lease, a killed operator's successor starts at once.
  sandbox = await startCardSandbox({
    nodes: 2,
    operatorEnv: { HSM_LEADER_ELECTION: 'false', HSM_LOG_LEVEL: 'debug' },
  });
});
afterAll(() => sandbox?.stop());

const operator = () => sandbox.operators[0]!.process;
const restartAgents = () => Promise.all(sandbox.nodes.map(({ agent }) => agent.restart()));
const pinInSecret = () => sandbox.readSecret(sandbox.pinSecret.name, 'pin');
const own = (name: string) => ({ namespace: sandbox.namespace, name });
const wrongPins = (...cards: ModelCard[]) => cards.map((card) => card.counts().wrongPins);
const ledgerHolds = (object: string, text: string) =>
  `object.metadata.name == '${LEDGER}' && ${object}.data['state.json'].contains('${text}')`;

const expectNoRotation = () =>
  eventually(async () =>
    expect(JSON.parse(await sandbox.readSecret(JOURNAL, 'state.json'))).toEqual({ rotations: {} }),
  );

/** Asks the operator itself, since the pool may still show what its predecessor wrote. */
const expectLive = (card: ModelCard, state: string) =>
  eventually(async () => {
    const tokens = (await sandbox.api().devices()).devices[0]?.tokens;
    expect(tokens).toContainEqual(expect.objectContaining({ serial: card.serial, state }));
  });

/** Runs `begin`. Once the operator has run into the refused write and `isDue`, kills it and restarts the agents. */
async function crashAt(refused: string, begin: () => Promise<unknown>, isDue = () => true) {
  await refuseWrites(sandbox, refused);
  const since = sandbox.audit.mark();
  const begun = begin().catch(() => {});
  await eventually(async () => {
    const writes = await sandbox.audit.writes({ since, user: sandbox.operatorUser });
    return isDue() && writes.some(({ responseStatus }) => responseStatus?.code === 422);
  });
  await operator().kill();
  await Promise.all([begun, restartAgents(), refuseWrites(sandbox, 'false')]);
}

describe('a wrong PIN', () => {
  let card: ModelCard;

  test('is tried once, whatever restarts', async () => {
    [card] = await sandbox.replaceCards({});
    await sandbox.setPin(WRONG_PIN);
    await sandbox.applyDevice();
    await sandbox.expectCondition('Stalled', 'PinRejected');

    await operator().kill();
    await Promise.all([restartAgents(), sandbox.apiServer.restart()]);
    await operator().start();
    await expectLive(card, 'NeedsLogin');
    await card.unplug();
    await sandbox.expectToken(card, 'TokenAbsent');
    await card.plug();
    await sandbox.kube.patch(secrets, sandbox.pinSecret, { metadata: { labels: { touched: 'yes' } } });
    await sandbox.removeDevice();
    await sandbox.applyDevice();
    await sandbox.expectToken(card, { health: 'PinRejected', pinTries: 'Low' });
    await sleep(QUIET_MS);
    expect(card.counts()).toMatchObject({ C_Login: 1, wrongPins: 1 });
  });

  test.each([
    ['the checksum key', secrets, CHECKSUM_KEY],
    ['the record of tokens', configMaps, LEDGER],
  ])('is not tried again when %s is lost', async (_name, kind, name) => {
    await sandbox.removeDevice();
    await operator().kill();
    await Promise.all([restartAgents(), sandbox.kube.delete(kind, own(name))]);
    await Promise.all([operator().start(), sandbox.applyDevice()]);
    await sandbox.expectCondition('Stalled', 'PinUnconfirmed');
    expect(card.counts().C_Login).toBe(1);
  });

  test('leaves the last try to a person', async () => {
    await sandbox.setPin('another-wrong');
    await sandbox.expectToken(card, { health: 'PinRejected', pinTries: 'Final' });
    await sandbox.setPin(TOKEN_PIN);
    await sandbox.expectCondition('Stalled', 'PinFinalTry');
    expect(card.counts().C_Login).toBe(2);
    await sandbox.api().actOnToken(card.serial, 'allow-pin-try');
    await sandbox.expectToken(card, { health: 'Healthy', pinTries: 'Full' });
  });

  test('put in the Secret of an open token is reported, and not tried', async () => {
    card.resetCounts();
    await sandbox.setPin(WRONG_PIN);
    await sandbox.expectCondition('PinOutOfStep', 'PinSecretChanged');
    await sandbox.expectCondition('Ready', 'Ready');
    expect(wrongPins(card)).toEqual([0]);
  });

  test('is not sent before the attempt is recorded, nor again when its outcome is lost', async () => {
    [card] = await sandbox.replaceCards({});
    await sandbox.setPin(WRONG_PIN);
    await crashAt(ledgerHolds('object', 'attempt'), () => sandbox.applyDevice());
    expect(card.counts().C_Login).toBe(0);
    await crashAt(ledgerHolds('oldObject', 'attempt'), () => operator().start());
    await operator().start();
    await sandbox.expectCondition('Stalled', 'PinUnconfirmed');
    await sleep(QUIET_MS);
    expect(wrongPins(card)).toEqual([1]);
    await sandbox.setPin(TOKEN_PIN);
    await sandbox.expectToken(card, 'Healthy');
  });
});

test("a PIN that failed the agent's own login is not tried again, though nobody lived to record it", async () => {
  const [card] = await sandbox.replaceCards({});
  await sandbox.applyDevice();
  await sandbox.expectToken(card, 'Healthy');
  await operator().kill();
  const byHand = ['--module', card.module, '--change-pin', '--pin', TOKEN_PIN, '--new-pin', 'set-by-hand'];
  await runCommand('pkcs11-tool', byHand, { env: card.env });
  card.endLogin();
  await eventually(() => card.triesLeft === 2);
  await restartAgents();
  await operator().start();
  await sandbox.expectCondition('Stalled', 'PinUnconfirmed');
  await sandbox.setPin('set-by-hand');
  await sandbox.expectToken(card, { health: 'Healthy', pinTries: 'Full' });
  expect(wrongPins(card)).toEqual([1]);
});

test('the right PIN opens the token after a crash that lost its outcome', async () => {
  const [card] = await sandbox.replaceCards({});
  await crashAt(ledgerHolds('oldObject', 'attempt'), () => sandbox.applyDevice());
  await operator().start();
  await expectLive(card, 'Ready');
});

describe('rotation', () => {
  let cards: readonly [ModelCard, ModelCard];
  let pin = TOKEN_PIN;
  let count = 0;
  const nextPin = () => `rotated-${++count}-x`;
  const rotate = (to: string, from = pin) => sandbox.api().rotatePin({ old_pin: from, new_pin: to });

  /** Restarted agents have forgotten every PIN, so the one in the Secret is proven on each card. */
  async function expectRotatedTo(next: string, spent = [0, 0]) {
    pin = next;
    await expectNoRotation();
    expect(await pinInSecret()).toBe(next);
    await restartAgents();
    for (const card of cards) await expectLive(card, 'Ready');
    expect(wrongPins(...cards)).toEqual(spent);
    for (const card of cards) card.resetCounts();
  }

  beforeAll(async () => {
    cards = await sandbox.replaceCards({}, { node: 1 });
    await sandbox.applyDevice();
    await sandbox.waitForTokens(2);
    await sandbox.api().replaceSecret('db', { data: { password: 'hunter2' } });
  });

  test('a wrong old PIN, a forbidden new one and a dry run reach no token', async () => {
    for (const card of cards) card.resetCounts();
    await expect(rotate('fine-123456', WRONG_PIN)).rejects.toThrow(/old PIN is wrong/);
    await expect(rotate('12345')).rejects.toThrow(/6 to 15 bytes/);
    await expect(rotate('é'.repeat(8))).rejects.toThrow(/6 to 15 bytes/);
    await expect(rotate('1234567\n')).rejects.toThrow(/line break/);
    const plan = await sandbox.api().rotatePin({ old_pin: pin, new_pin: 'fine-123456', dry_run: true });
    expect(plan.tokens).toHaveLength(2);
    for (const card of cards) expect(card.counts()).toMatchObject({ C_Login: 0, C_SetPIN: 0 });
    expect(await pinInSecret()).toBe(pin);
  });

  test('changes every token and the Secret, and may be run again', async () => {
    const next = nextPin();
    expect(await rotate(next)).toMatchObject({ success_count: 2, total_count: 2 });
    expect(await pinInSecret()).toBe(next);
    await expectNoRotation();
    expect(await rotate(next)).toMatchObject({ success_count: 2 });
    expect(cards.map((card) => card.counts().C_SetPIN)).toEqual([1, 1]);
    await expectRotatedTo(next);
  });

  test.each([
    ['before any token has changed', 0, ledgerHolds('object', 'changingTo')],
    ['between a change and its record', 1, ledgerHolds('oldObject', 'changingTo')],
    ['before the Secret has the new PIN', 2, "object.metadata.name == 'sandbox-pin'"],
    [
      'after the Secret has it',
      2,
      `object.metadata.name == '${JOURNAL}' && size(oldObject.data['state.json']) > 40`,
    ],
    [
      'before the old PIN is dropped',
      2,
      `object.metadata.name == '${JOURNAL}' && size(object.data['state.json']) < 40`,
    ],
  ])('survives a crash of the operator and the agents %s', async (_step, changed, refused) => {
    const next = nextPin();
    // A crash while another token's change is on its way would be a cut, which has its own tests.
    const isDue = () => cards.filter((card) => card.counts().C_SetPIN > 0).length === changed;
    await crashAt(refused, () => rotate(next), isDue);
    await operator().start();
    await expectRotatedTo(next);
  });

  test('survives a crash of the operator while a token is changing', async () => {
    const next = nextPin();
    cards[0].hang('C_SetPIN');
    const call = rotate(next).catch(() => {});
    await eventually(() => cards[0].counts().C_SetPIN > 0);
    await operator().kill();
    cards[0].resume();
    await Promise.all([call, operator().start()]);
    await expectRotatedTo(next);
  });

  // Nothing but a login can tell which PIN a card has after a cut inside the call, so the new one goes first.
  test.each([
    ['after', 0],
    ['before', 1],
  ] as const)(
    'survives a plug pulled just %s the card changes, with %d tries spent',
    async (point, spent) => {
      const next = nextPin();
      cards[1].cutAt(1, point);
      expect(await rotate(next)).toMatchObject({ success_count: 1 });
      await sandbox.expectToken(cards[1], 'TokenAbsent');
      await cards[1].plug();
      await expectRotatedTo(next, [0, spent]);
      expect(cards[1].triesLeft).toBe(3);
    },
  );

  test('after a cut, a token that is short of tries gets none unasked, and never its last', async () => {
    const [, card] = cards;
    const next = nextPin();
    card.cutAt(1);
    await rotate(next);
    await sandbox.expectToken(card, 'TokenAbsent');
    card.triesLeft = 2;
    await card.plug();
    await sandbox.expectToken(card, 'PinUnconfirmed');
    card.triesLeft = 1;
    await sandbox.expectToken(card, 'PinUnknown');
    await expect(sandbox.api().actOnToken(card.serial, 'allow-pin-try')).rejects.toThrow(/unblock/);
    await sandbox.api().unblock(card.serial, { soPin: TOKEN_SO_PIN });
    await expectRotatedTo(next);
  });

  test('reaches a token that was away for two rotations, a restart and the loss of the checksum key', async () => {
    const [first, second] = [nextPin(), nextPin()];
    await cards[1].unplug();
    await sandbox.expectToken(cards[1], 'TokenAbsent');
    const pending = { tokens: expect.arrayContaining([expect.objectContaining({ outcome: 'pending' })]) };
    expect(await rotate(first)).toMatchObject(pending);
    expect(await rotate(first)).toMatchObject(pending);
    expect(await rotate(second, first)).toMatchObject(pending);
    expect(await sandbox.expectCondition('PinOutOfStep', 'PinRotationPending')).toContain(cards[1].serial);
    await sandbox.kube.delete(secrets, own(JOURNAL));
    await eventually(async () => (await sandbox.readSecret(JOURNAL, 'state.json')) !== '');
    await sandbox.kube.delete(secrets, own(CHECKSUM_KEY));
    await operator().restart();
    await cards[1].plug();
    await expectRotatedTo(second);
    await sandbox.expectCondition('PinOutOfStep', undefined);
    expect((await sandbox.api().readSecret('db')).data).toEqual({ password: btoa('hunter2') });
  });

  test('a Secret that is put back to the old PIN costs no try', async () => {
    const [old, next] = [pin, nextPin()];
    await rotate(next);
    await expectRotatedTo(next);
    await sandbox.setPin(old);
    await sandbox.expectCondition('PinOutOfStep', 'PinSecretChanged');
    await restartAgents();
    for (const card of cards) await sandbox.expectToken(card, 'PinRejected');
    expect(wrongPins(...cards)).toEqual([0, 0]);
  });
});

test('a rotation that no token can make leaves the Secret as it was', async () => {
  const [card] = await sandbox.replaceCards({});
  await sandbox.applyDevice();
  await sandbox.expectToken(card, 'Healthy');
  card.cutAt(1);
  const call = sandbox
    .api()
    .rotatePin({ old_pin: TOKEN_PIN, new_pin: 'never-set' })
    .catch(() => {});
  await sandbox.expectToken(card, 'TokenAbsent');
  await card.plug();
  card.cutAt(1);
  await eventually(() => !card.isPlugged);
  await card.plug();
  await Promise.all([call, expectNoRotation()]);
  expect(await pinInSecret()).toBe(TOKEN_PIN);
  await sandbox.expectToken(card, { health: 'Healthy', pinTries: 'Full' });
});

test('devices that share a PIN Secret rotate together, and a forgotten token is not sent the new PIN', async () => {
  const [mine, forgotten, theirs] = await sandbox.replaceCards({}, {}, { node: 1 });
  const other = { namespace: sandbox.namespace, name: 'other' };
  const on = (node: string) => ({ nodeSelector: { 'kubernetes.io/hostname': node } });
  await sandbox.applyDevice(on('node-1'));
  const { spec } = (await sandbox.kube.get(hsmDevices, sandbox.device))!;
  await sandbox.kube.create(hsmDevices, { metadata: other, spec: { ...spec, ...on('node-2') } });
  await Promise.all([sandbox.waitForTokens(2), sandbox.expectCondition('Ready', 'Ready', other)]);
  const api = sandbox.api(0, 'sandbox');
  await api.actOnToken(forgotten.serial, 'forget');
  await api.rotatePin({ old_pin: TOKEN_PIN, new_pin: 'shared-pin' });
  await expectNoRotation();
  await sandbox.expectToken(forgotten, 'TokenForgotten');
  await api.actOnToken(forgotten.serial, 'approve');
  await sandbox.expectToken(forgotten, 'PinRejected');
  expect([mine, forgotten, theirs].map((card) => card.counts().C_SetPIN)).toEqual([1, 0, 1]);
  expect(wrongPins(mine, forgotten, theirs)).toEqual([0, 0, 0]);
  await sandbox.kube.delete(hsmDevices, other);
});

describe('provisioning', () => {
  const soPin = () => sandbox.readSecret('sandbox-so-pin', 'so-pin');

  test('autoProvision saves the SO PIN first, and touches only a blank, approved token', async () => {
    const [blank, used, stranger] = await sandbox.replaceCards(
      { blank: true },
      { node: 1 },
      { node: 1, blank: true, unplugged: true },
    );
    await crashAt("object.metadata.name == 'sandbox-so-pin'", () =>
      sandbox.applyDevice({ pkcs11: { autoProvision: true } }),
    );
    expect(blank.counts().mutating).toBe(0);
    await operator().start();
    await sandbox.waitForTokens(2);
    expect(await soPin()).toMatch(/^[0-9a-f]{16}$/);
    await stranger.plug();
    await sandbox.expectToken(stranger, 'TokenNotApproved');
    await expect(sandbox.api().provision(used.serial)).rejects.toThrow(/not blank/);
    expect([blank, used, stranger].map((card) => card.counts().C_InitToken)).toEqual([1, 0, 0]);
  });

  test('a plug pulled between its two steps costs no try', async () => {
    const [card] = await sandbox.replaceCards({ blank: true });
    card.cutAt(2);
    await sandbox.applyDevice({ pkcs11: { autoProvision: true } });
    await sandbox.expectToken(card, 'TokenAbsent');
    await card.plug();
    await sandbox.expectToken(card, 'Healthy');
    expect(card.counts()).toMatchObject({ C_InitToken: 1, wrongPins: 0 });
  });

  test('a token is provisioned on request, and its saved SO PIN unblocks it with its secrets intact', async () => {
    const [card] = await sandbox.replaceCards({ blank: true });
    const saved = await soPin();
    await sandbox.applyDevice();
    await sandbox.expectCondition('Stalled', 'TokenBlank');
    expect(await sandbox.api().provision(card.serial)).toMatchObject({
      soPinSecret: `${sandbox.namespace}/sandbox-so-pin`,
    });
    expect(await soPin()).toBe(saved);
    await sandbox.api().replaceSecret('db', { data: { password: 'hunter2' } });

    card.triesLeft = 0;
    await restartAgents();
    await sandbox.expectCondition('Stalled', 'TokenLocked');
    await sandbox.api().unblock(card.serial);
    expect((await sandbox.api().readSecret('db')).data).toEqual({ password: btoa('hunter2') });
  });

  test("another's token is unblocked only with its own SO PIN, and a wrong one is tried once", async () => {
    const [card] = await sandbox.replaceCards({ pin: 'long-lost' });
    card.triesLeft = 1;
    await sandbox.applyDevice();
    await sandbox.expectToken(card, 'PinFinalTry');
    await sandbox.api().actOnToken(card.serial, 'allow-pin-try');
    await sandbox.expectToken(card, 'TokenLocked');
    const unblock = (given?: string) => sandbox.api().unblock(card.serial, { soPin: given });
    await expect(unblock()).rejects.toThrow(/No SO PIN is saved/);
    await expect(unblock('0123456789abcdef')).rejects.toThrow(/refused the SO PIN/);
    await expect(unblock('0123456789abcdef')).rejects.toThrow(/not tried again/);
    await unblock(TOKEN_SO_PIN);
    await sandbox.expectToken(card, { health: 'Healthy', pinTries: 'Full' });
  });
});

test('no PIN, nor a plain hash of one, is in a log, status, event, record or metric', async () => {
  const { stdout } = await sandbox.kubectl([
    'get',
    'configmaps,events,hsmdevices,hsmpools',
    '-A',
    '-o',
    'yaml',
  ]);
  const metrics = await readMetrics(sandbox.operators[0]!);
  const published = [
    stdout,
    metrics,
    await sandbox.logs(),
    JSON.stringify(await sandbox.audit.entries()),
  ].join();
  expect(stdout).toContain('rejected');
  const soPin = await sandbox.readSecret('sandbox-so-pin', 'so-pin');
  for (const pin of [WRONG_PIN, 'rotated-1-x', 'rotated-4-x', TOKEN_SO_PIN, soPin]) {
    for (const form of [pin, btoa(pin), hash('sha256', pin).slice(0, 16)])
      expect(published.includes(form)).toBe(false);
  }
});
