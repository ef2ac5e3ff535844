import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import type { ModelCard } from '@hsm/testkit/tokens/card-model';
import { TOKEN_PIN, TOKEN_SO_PIN } from '@hsm/testkit/tokens/soft-token';
import { beforeAll, describe, expect, test } from '@jest/globals';
import {
  CHECKSUM_KEY,
  crashAt,
  expectLive,
  expectNoPinLeak,
  ledgerHolds,
  operator,
  own,
  restartAgents,
  sandbox,
  startWithNodes,
  WRONG_PIN,
  wrongPins,
} from './testing/crashes.ts';

const JOURNAL = 'hsm-secrets-operator-pin-rotations';

startWithNodes(2);

const pinInSecret = () => sandbox.readSecret(sandbox.pinSecret.name, 'pin');
const expectNoRotation = () =>
  eventually(async () =>
    expect(JSON.parse(await sandbox.readSecret(JOURNAL, 'state.json'))).toEqual({ rotations: {} }),
  );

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

test('no PIN, nor a plain hash of one, is in a log, status, event, record or metric', () =>
  expectNoPinLeak([WRONG_PIN, 'rotated-1-x', 'rotated-4-x', 'never-set', 'shared-pin', TOKEN_SO_PIN]));
