import { setTimeout as sleep } from 'node:timers/promises';
import { configMaps, secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { runCommand } from '@hsm/testkit/run-command';
import type { ModelCard } from '@hsm/testkit/tokens/card-model';
import { TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { describe, expect, test } from '@jest/globals';
import { LEDGER } from '../testing/card-sandbox.ts';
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

/** How long to watch for something that must not happen. */
const QUIET_MS = 1500;

startWithNodes(1);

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

test('no PIN, nor a plain hash of one, is in a log, status, event, record or metric', () =>
  expectNoPinLeak([WRONG_PIN, 'another-wrong', 'set-by-hand']));
