import { rm } from 'node:fs/promises';
import { PinOutcome, PinTries, TokenState } from '@hsm/protocol/agent';
import { eventually } from '@hsm/testkit/eventually';
import { runCommand } from '@hsm/testkit/run-command';
import { modelCard, type CardOptions, type ModelCard } from '@hsm/testkit/tokens/card-model';
import { createToken, TOKEN_PIN, TOKEN_SO_PIN } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { failureOf, put, startAgent, type Agent } from './testing/start-agent.ts';

const { ACCEPTED, REJECTED, NOT_TRIED } = PinOutcome;
const OTHER_PIN = '1357902468';

let agent: Agent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

/** Replaces the node's token with a new card that is not logged in. */
async function newCard(options?: CardOptions): Promise<ModelCard> {
  await agent.release();
  await rm(agent.token.folder, { recursive: true });
  const card = await modelCard(await createToken(agent.token.folder), options);
  await agent.configure({ libraryPath: card.module });
  return card;
}

async function readyCard(): Promise<ModelCard> {
  const card = await newCard();
  await agent.login(card.serial);
  await agent.client.write({ serial: card.serial, mutations: [put('db', 'old')] });
  card.resetCounts();
  return card;
}

const valueOn = async ({ serial }: ModelCard) =>
  (await agent.client.read({ serial, paths: ['db'] })).entries[0]?.data.get('key')?.toString();

/** Waits for the agent to look at the card several more times. */
async function afterProbes(card: ModelCard) {
  const probes = async () => {
    const metrics = await (await agent.http('/metrics')).text();
    return metrics
      .matchAll(/_count\{operation="(?:probe|describe)"\} (\d+)/g)
      .reduce((sum, [, count]) => sum + Number(count), 0);
  };
  const before = await probes();
  await eventually(async () => (await probes()) >= before + 3);
  return card.counts();
}

const changePinOutside = ({ module, env }: ModelCard) =>
  runCommand(
    'pkcs11-tool',
    ['--module', module, '--change-pin', '--pin', TOKEN_PIN, '--new-pin', OTHER_PIN],
    { env },
  );

describe('a card that misbehaves', () => {
  test('at rest it gets no login, write or value read, and nothing is reported', async () => {
    const card = await readyCard();
    await eventually(() => agent.indexes.get(card.serial)!.has('db'));
    const reports = agent.reports.length;
    expect(await afterProbes(card)).toMatchObject({ C_Login: 0, mutating: 0, valueReads: 0 });
    expect(agent.reports).toHaveLength(reports);
  });

  test('a page that another program removes is damage, although that ends the login', async () => {
    const card = await readyCard();
    const [page] = await card.readObjects();
    await card.deleteObjects(page!.label);
    await eventually(() => expect(agent.tokens()[0]?.store?.damage).toMatchObject([{ label: page!.label }]));
    await agent.reported((await agent.client.acceptDamage({ serial: card.serial })).sequence);
    expect(agent.tokens()[0]!.store!.damage).toEqual([]);
  });

  test('an unplug is seen although the module still answers from its cache', async () => {
    const card = await readyCard();
    await card.unplug();
    await eventually(() => agent.tokens().length === 0);
    await card.plug();
    await agent.reaches(TokenState.NEEDS_LOGIN);
    expect(card.counts().C_Login).toBe(0);
    await agent.login(card.serial);
    expect(await valueOn(card)).toBe('old');
  });

  test("another program's write ends the login, and shows after one new login", async () => {
    const card = await readyCard();
    await card.writePlain({ outside: { data: { key: 'value' } } });
    await eventually(() => agent.indexes.get(card.serial)!.has('outside'));
    expect(card.counts().C_Login).toBe(1);
  });

  test('a crash inside a write is reported as interrupted, and the next write works', async () => {
    const card = await readyCard();
    card.crash('C_CreateObject');
    const write = () => agent.client.write({ serial: card.serial, mutations: [put('db', 'new')] });
    expect(await failureOf(write())).toBe('interrupted');
    await agent.reaches(TokenState.READY);
    expect(await valueOn(card)).toBe('old');
    await write();
    expect(await valueOn(card)).toBe('new');
  });

  test('a hung card is reported, delays neither health checks nor its neighbour, and recovers', async () => {
    const card = await readyCard();
    const neighbour = await modelCard(await createToken(card.folder));
    await agent.reaches(TokenState.NEEDS_LOGIN, neighbour.serial);
    await agent.login(neighbour.serial);
    card.hang();
    await eventually(() =>
      agent.reports.some(({ tokens }) =>
        tokens.some(({ serial, message }) => serial === card.serial && message.includes('MODULE_HUNG')),
      ),
    );
    await eventually(() => card.counts().C_OpenSession > 0);

    expect((await agent.http('/healthz')).ok).toBe(true);
    await agent.client.write({ serial: neighbour.serial, mutations: [put('db', 'beside')] });
    expect(await valueOn(neighbour)).toBe('beside');
    expect(await failureOf(valueOn(card))).toBe('notReady');
    expect(await failureOf(agent.client.write({ serial: card.serial }))).toBe('notReady');

    card.resume();
    await agent.reaches(TokenState.READY, card.serial);
    expect(await valueOn(card)).toBe('old');
  });

  test('a write that stalls is reported and frees those behind it, yet is left to finish', async () => {
    const card = await readyCard();
    const { serial } = card;
    const write = (value: string) => agent.client.write({ serial, mutations: [put('db', value)] });
    card.hang('C_CreateObject');
    const stalled = write('new');
    await eventually(() => card.counts().C_CreateObject > 0);
    expect(await failureOf(write('queued'))).toBe('notReady');
    expect((await agent.reaches(TokenState.FAULTY)).message).toContain('longer than usual');
    expect(await failureOf(write('later'))).toBe('notReady');

    card.resume();
    const { results, sequence } = await stalled;
    await agent.reported(sequence);
    expect(agent.tokens()).toMatchObject([{ state: TokenState.READY }]);
    expect(results[0]!.outcome!.value).toMatchObject({
      entry: { version: agent.indexes.get(serial)!.get('db')!.version },
    });
    await agent.client.reindex({ serial });
    expect(await valueOn(card)).toBe('new');
  });

  test('a read does not wait for a write, and a write whose caller gave up in the queue never lands', async () => {
    const card = await readyCard();
    const { serial } = card;
    card.hang('C_CreateObject');
    const slow = agent.client.write({ serial, mutations: [put('db', 'new')] });
    await eventually(() => card.counts().C_CreateObject > 0);
    const giveUp = new AbortController();
    const abandoned = failureOf(
      agent.client.write({ serial, mutations: [put('db', 'abandoned')] }, { signal: giveUp.signal }),
    );
    expect(await valueOn(card)).toBe('old');
    giveUp.abort();
    expect(await abandoned).toBeDefined();
    await valueOn(card);
    card.resume();
    await slow;
    await agent.client.reindex({ serial });
    expect(await valueOn(card)).toBe('new');
  });
});

describe('PIN tries', () => {
  test('each login spends one try, and the last needs a person', async () => {
    const card = await newCard();
    const { serial } = card;
    expect(await agent.login(serial, '123')).toMatchObject({
      outcome: NOT_TRIED,
      message: expect.stringContaining('6 to 15'),
    });
    expect(await agent.login(serial, OTHER_PIN)).toMatchObject({ outcome: REJECTED });
    expect(await afterProbes(card)).toMatchObject({ C_Login: 1 });
    expect(agent.tokens()).toMatchObject([{ state: TokenState.PIN_REJECTED, pinTries: PinTries.LOW }]);

    expect(await agent.login(serial, TOKEN_PIN, { onlyIfTriesFull: true })).toMatchObject({
      outcome: NOT_TRIED,
    });
    await agent.login(serial, '000000');
    expect(await agent.login(serial)).toMatchObject({ outcome: NOT_TRIED });
    expect(agent.tokens()).toMatchObject([{ state: TokenState.PIN_REJECTED, pinTries: PinTries.FINAL }]);
    expect(card.triesLeft).toBe(1);
    expect(await agent.login(serial, TOKEN_PIN, { allowFinalTry: true })).toMatchObject({
      outcome: ACCEPTED,
    });
    expect(agent.tokens()).toMatchObject([{ state: TokenState.READY, pinTries: PinTries.FULL }]);
  });

  test('a login on a token that is logged in reaches no card', async () => {
    const card = await readyCard();
    expect(await agent.login(card.serial)).toMatchObject({ outcome: ACCEPTED });
    expect(await agent.login(card.serial, OTHER_PIN)).toMatchObject({ outcome: NOT_TRIED });
    expect(card.counts().C_Login).toBe(0);
    expect(await valueOn(card)).toBe('old');
  });

  test('a PIN changed behind the agent costs one try, however often it reconnects', async () => {
    const card = await readyCard();
    const { pinId } = agent.tokens()[0]!;
    await changePinOutside(card);
    card.endLogin();
    expect(await agent.reaches(TokenState.PIN_REJECTED)).toMatchObject({ pinId });
    await card.unplug();
    await eventually(() => agent.tokens().length === 0);
    await card.plug();
    await agent.reaches(TokenState.NEEDS_LOGIN);
    expect(await afterProbes(card)).toMatchObject({ wrongPins: 1 });
  });

  test('a reconnect never spends the last try', async () => {
    const card = await readyCard();
    card.triesLeft = 1;
    card.endLogin();
    expect(await agent.reaches(TokenState.NEEDS_LOGIN)).toMatchObject({ pinTries: PinTries.FINAL });
    expect(card.counts().C_Login).toBe(0);
  });

  test('a login that crashes is not repeated', async () => {
    const card = await newCard();
    card.crash('C_Login');
    expect(await failureOf(agent.login(card.serial))).toBe('interrupted');
    expect(await afterProbes(card)).toMatchObject({ C_Login: 1 });
    expect(agent.tokens()).toMatchObject([{ state: TokenState.NEEDS_LOGIN }]);
  });
});

describe('changing, setting and unblocking the PIN', () => {
  test('after a change the agent reconnects with the new PIN', async () => {
    const card = await readyCard();
    const change = async (newPin: string) =>
      (await agent.client.changePin({ serial: card.serial, newPin, newPinId: 'new' })).result;
    expect(await change('123')).toMatchObject({ outcome: NOT_TRIED });
    expect(await change(OTHER_PIN)).toMatchObject({ outcome: ACCEPTED });
    await agent.reported((await agent.client.reindex({ serial: card.serial })).sequence);
    expect(agent.tokens()).toMatchObject([{ state: TokenState.READY, pinId: 'new' }]);
    expect(card.counts()).toMatchObject({ C_SetPIN: 1, wrongPins: 0 });
    expect(await valueOn(card)).toBe('old');
  });

  test('after a change that was cut short, neither PIN is tried', async () => {
    const card = await readyCard();
    card.crash('C_SetPIN');
    expect(await failureOf(agent.client.changePin({ serial: card.serial, newPin: OTHER_PIN }))).toBe(
      'interrupted',
    );
    await agent.reaches(TokenState.NEEDS_LOGIN);
    expect(card.counts().C_Login).toBe(0);
  });

  test('only a blank card is provisioned, and without the label that would crash it', async () => {
    const card = await newCard({ blank: true });
    const request = { serial: card.serial, soPin: '00112233AABBCCDD', pin: OTHER_PIN, label: 'label' };
    expect(agent.tokens()).toMatchObject([{ state: TokenState.BLANK, serial: card.serial }]);
    expect(await failureOf(agent.client.provision({ ...request, soPin: 'short' }))).toBe('notReady');
    expect(await failureOf(agent.client.provision({ ...request, pin: '12345' }))).toBe('notReady');
    await agent.client.provision(request);
    expect(await agent.login(card.serial, OTHER_PIN)).toMatchObject({ outcome: ACCEPTED });

    expect(await failureOf(agent.client.provision(request))).toBe('notReady');
    expect(card.counts().C_InitToken).toBe(1);
  });

  test('the SO PIN unblocks a locked card and keeps its secrets', async () => {
    const card = await readyCard();
    const { serial } = card;
    await agent.client.logout({ serial });
    card.triesLeft = 0;
    await agent.reaches(TokenState.LOCKED);
    expect(await agent.login(serial, TOKEN_PIN, { allowFinalTry: true })).toMatchObject({
      outcome: NOT_TRIED,
    });

    const unblock = async (soPin: string) =>
      (await agent.client.unblock({ serial, soPin, pin: OTHER_PIN })).result;
    expect(await unblock('0000000000000000')).toMatchObject({ outcome: REJECTED });
    expect(await unblock(TOKEN_SO_PIN)).toMatchObject({ outcome: ACCEPTED });
    await agent.reaches(TokenState.NEEDS_LOGIN);
    await agent.login(serial, OTHER_PIN);
    expect(await valueOn(card)).toBe('old');
  });
});
