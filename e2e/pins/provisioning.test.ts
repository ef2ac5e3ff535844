import { configMaps } from '@hsm/runtime/kube/kinds';
import { TOKEN_SO_PIN } from '@hsm/testkit/tokens/soft-token';
import { expect, test } from '@jest/globals';
import { LEDGER } from '../testing/card-sandbox.ts';
import {
  crashAt,
  expectNoPinLeak,
  operator,
  own,
  restartAgents,
  sandbox,
  startWithNodes,
} from './testing/crashes.ts';

startWithNodes(2);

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

test('no PIN, nor a plain hash of one, is in a log, status, event, record or metric', async () => {
  expect((await sandbox.kube.get(configMaps, own(LEDGER))).data['state.json']).toContain('rejected');
  await expectNoPinLeak([TOKEN_SO_PIN, await soPin()]);
});
