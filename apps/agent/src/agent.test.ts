import { randomBytes } from 'node:crypto';
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PinOutcome, TokenState } from '@hsm/protocol/agent';
import { digestData } from '@hsm/protocol/digest';
import { agentFailure } from '@hsm/protocol/errors';
import { AGENT_IDENTITY, OPERATOR_IDENTITY } from '@hsm/protocol/identities';
import { eventually } from '@hsm/testkit/eventually';
import { createToken, TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { openCard } from './card/open-card.ts';
import { TokenBusyError } from './card/token-lock.ts';
import { makeCertificate } from './testing/certificate.ts';
import { DIGEST_KEY, failureOf, put, startAgent, type Agent } from './testing/start-agent.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

describe('with a SoftHSM token', () => {
  let serial: string;
  const read = async (...paths: string[]) => (await agent.client.read({ serial, paths })).entries;
  const index = () => agent.indexes.get(serial)!;

  beforeAll(async () => {
    await agent.token.writePlain({ db: { data: { user: 'app', password: 'hunter2-value' } } });
    serial = await agent.open(agent.token);
  });

  test('reports the index with keyed digests, and serves values only when asked', async () => {
    const [entry] = await read('db', 'missing');
    expect(entry!.data.get('password')!.toString()).toBe('hunter2-value');
    expect(index().get('db')).toMatchObject({
      keys: ['password', 'user'],
      plain: true,
      size: 28,
      digest: digestData(DIGEST_KEY, entry!.data),
    });
    expect(await read('missing')).toEqual([]);
  });

  test('pushes what another program adds and removes, and nothing else', async () => {
    await agent.token.writePlain({ outside: { data: { key: 'value' } } });
    await eventually(() => index().has('outside'));
    expect(agent.reports.at(-1)!.changes).toMatchObject([
      { complete: false, updated: [{ path: 'outside' }] },
    ]);
    await agent.token.deletePlain('outside');
    await eventually(() => !index().has('outside'));
  });

  test('a write is in the report that its reply names', async () => {
    const { results, sequence } = await agent.client.write({ serial, mutations: [put('new', 'first')] });
    expect(results[0]!.outcome!.$case).toBe('applied');
    await agent.reported(sequence);
    expect(index().get('new')).toMatchObject({ keys: ['key'], plain: false });

    await agent.client.write({ serial, mutations: [put('new', 'second')] });
    const { entries } = await agent.client.read({ serial, paths: ['new'], previous: true });
    expect(entries[0]!.data.get('key')!.toString()).toBe('first');
  });

  test('a secret with broken metadata is listed with its fault and not served', async () => {
    await agent.token.writePlain({ broken: { data: { key: 'value' }, metadata: '{' } });
    await eventually(() => expect(index().get('broken')!.fault).not.toBe(''));
    expect(await read('broken')).toEqual([]);
  });

  test('a change of interval alone keeps the login', async () => {
    const report = await agent.configure({ libraryPath: agent.token.module, rescanSeconds: 3600 });
    expect(report.tokens).toMatchObject([{ state: TokenState.READY }]);
  });

  test('an unplugged token is reported gone, never empty, and needs its PIN again', async () => {
    const mark = agent.reports.length;
    await agent.token.unplug();
    await eventually(() => agent.tokens().length === 0);
    expect(await failureOf(read('db'))).toBe('absent');
    expect(agent.reports.slice(mark).flatMap(({ changes }) => changes)).toEqual([]);

    await agent.token.plug();
    await agent.reaches(TokenState.NEEDS_LOGIN, serial);
    expect(await failureOf(read('db'))).toBe('notReady');
    expect(await agent.login(serial)).toMatchObject({ outcome: PinOutcome.ACCEPTED });
    expect(agent.reports.at(-1)!.changes).toMatchObject([{ complete: true }]);
    expect(await read('db')).toHaveLength(1);
  });

  test('a re-index shows an outside change at once', async () => {
    await agent.token.writePlain({ late: { data: { key: 'value' } } });
    await agent.client.reindex({ serial });
    expect(await read('late')).toHaveLength(1);
  });

  test('the agent and hsm-token keep each other off the token', async () => {
    await expect(openCard(agent.token)).rejects.toThrow(TokenBusyError);
    await agent.release();
    const card = await openCard(agent.token);
    const report = await agent.configure({ libraryPath: agent.token.module });
    expect(report.tokens).toMatchObject([
      { state: TokenState.FAULTY, message: expect.stringContaining('held by') },
    ]);
    await card.close();
    await agent.reaches(TokenState.NEEDS_LOGIN);
    await agent.login(serial);
  });

  test('hsm-token gives way to an agent whose lock folder it cannot see, whichever starts first', async () => {
    // As with a pod, the same path then leads each to a lock of its own.
    const lock = join(agent.token.env.HSM_LOCK_DIR, `hsm-token-${serial}.lock`);
    const hideLock = () => rename(lock, join(agent.folder, 'hidden'));
    await hideLock();
    await expect(openCard(agent.token)).rejects.toThrow(TokenBusyError);

    await agent.release();
    const card = await openCard(agent.token);
    try {
      const [handle] = await card.findData();
      await hideLock();
      await agent.open(agent.token);
      await eventually(() => expect(card.probe()).rejects.toThrow(TokenBusyError));
      await expect(card.destroy(handle!)).rejects.toThrow(TokenBusyError);
    } finally {
      await card.close();
    }
  });

  test('a token that passes to another device is logged out', async () => {
    const report = await agent.configure({ name: 'other/device', libraryPath: agent.token.module });
    expect(report.tokens).toMatchObject([{ device: 'other/device', state: TokenState.NEEDS_LOGIN }]);
    await agent.login(serial);
  });

  test('carries 8 MiB in one request and in one reply', async () => {
    const value = randomBytes(1024 * 1024 - 1024);
    const paths = Array.from({ length: 8 }, () => 'large');
    await agent.client.write({ serial, mutations: paths.map((path) => put(path, value)) });
    const entries = await read(...paths);
    expect(entries.map(({ data }) => data.get('key')!.equals(value))).toEqual(paths.map(() => true));
  });

  test('a core dump of any of its processes would hold no memory', async () => {
    const children = await agent.children();
    expect(children).not.toEqual([]);
    for (const each of [agent.process.pid, ...children]) {
      expect(await readFile(`/proc/${each}/coredump_filter`, 'utf8')).toBe('00000000\n');
    }
  });

  test('logs and metrics hold no value or PIN', async () => {
    const metrics = await (await agent.http('/metrics')).text();
    expect(metrics).toMatch(/hsm_token_calls_total\{operation="login",result="ok"\} [1-9]/);
    expect(agent.process.logs()).toContain('TOKEN_STATE_READY');
    for (const secret of ['hunter2-value', `"${TOKEN_PIN}"`])
      expect(metrics + agent.process.logs()).not.toContain(secret);
  });
});

test('two tokens of one module are told apart by label, whatever their slots', async () => {
  await agent.release();
  await rm(agent.token.folder, { recursive: true });
  for (const label of ['one', 'two']) await createToken(agent.token.folder, { label });
  const libraryPath = agent.token.module;
  const { tokens } = await agent.configure(
    { name: 'a/two', libraryPath, tokenLabel: 'two' },
    { name: 'a/rest', libraryPath },
  );
  expect(Object.fromEntries(tokens.map(({ label, device }) => [label, device]))).toEqual({
    two: 'a/two',
    one: 'a/rest',
  });
});

test('a missing or broken library is a fault of its device alone', async () => {
  const notALibrary = join(agent.folder, 'text.so');
  await writeFile(notALibrary, 'text');
  const { faults, tokens } = await agent.configure(
    { name: 'a/missing', libraryPath: '/no/such/module.so' },
    { name: 'a/broken', libraryPath: notALibrary },
    { name: 'a/good', libraryPath: agent.token.module },
  );
  expect(faults).toMatchObject([
    {
      device: 'a/missing',
      reason: 'LibraryNotFound',
      message: expect.stringContaining('/no/such/module.so'),
    },
    { device: 'a/broken', reason: 'LibraryFailed' },
  ]);
  expect(tokens).toHaveLength(2);
});

describe('mutual TLS', () => {
  test('refuses a client with no certificate, or with one from another authority', async () => {
    const stranger = await makeCertificate(agent.folder, OPERATOR_IDENTITY);
    for (const identity of [undefined, stranger]) {
      expect(await failureOf(agent.connect(agent.authority, identity).configure({}))).toBe('unreachable');
    }
  });

  test("refuses another agent's certificate, on calls and on streams", async () => {
    const revision = agent.reports.at(-1)!.revision;
    const peer = agent.connect(
      agent.authority,
      await makeCertificate(agent.folder, AGENT_IDENTITY, agent.authority),
    );
    expect(await peer.configure({ revision: 'theirs' }).catch(agentFailure)).toEqual({
      kind: 'forbidden',
      message: 'Only the operator may call an agent',
    });
    expect(await failureOf(Array.fromAsync(peer.watch({ digestKey: DIGEST_KEY })))).toBe('forbidden');
    expect(agent.reports.at(-1)!.revision).toBe(revision);
  });

  test('a client that is already connected is cut off when the authority is replaced', async () => {
    await agent.client.configure({});
    await agent.installCertificates();
    await eventually(async () => expect(await failureOf(agent.client.configure({}))).toBe('unreachable'));
  });

  test('starts healthy without certificates, and takes up each new set with no restart', async () => {
    expect(await agent.process.stop()).toEqual({ code: 0, signal: null });
    await rm(join(agent.folder, 'tls'), { recursive: true });
    await agent.process.start();
    for (let round = 0; round < 2; round++) {
      const authority = await agent.installCertificates();
      const client = agent.connect(
        authority,
        await makeCertificate(agent.folder, OPERATOR_IDENTITY, authority),
      );
      expect(await eventually(() => client.configure({}))).toEqual({});
    }
  });
});
