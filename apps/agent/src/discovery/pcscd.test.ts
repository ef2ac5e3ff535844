import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { TokenState } from '@hsm/protocol/agent';
import { eventually } from '@hsm/testkit/eventually';
import { startPcscd } from '@hsm/testkit/tokens/start-pcscd';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { plugUsb } from '../testing/plug-usb.ts';
import { failureOf, startAgent, type Agent } from '../testing/start-agent.ts';

// They differ only past the point where OpenSC cuts a reader's name.
const FIRST = 'E6614103E7452D2F0000000A';
const SECOND = 'E6614103E7452D2F0000000B';
const SELECT = 0xa4;
const INITIALIZE = 0x50;

let folder: string;
let pcscd: Awaited<ReturnType<typeof startPcscd>>;
let agent: Agent;
const provision = (serial: string) =>
  agent.client.provision({ serial, soPin: '00112233AABBCCDD', pin: '135790' });
const expectStates = (...expected: TokenState[]) =>
  eventually(() => expect(agent.tokens().map(({ state }) => state)).toEqual(expected));

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'hsm-pcscd-'));
  pcscd = await startPcscd(folder, [FIRST, SECOND]);
  agent = await startAgent({ PCSCLITE_CSOCK_NAME: pcscd.socket });
  await agent.configure({});
});
afterAll(async () => {
  await agent.stop();
  await pcscd.process.stop();
  await rm(folder, { recursive: true });
});

test('the default device finds each Pico in its own reader, through real pcscd and OpenSC', async () => {
  await plugUsb(agent.sysfs, '1-1', { serial: FIRST });
  await plugUsb(agent.sysfs, '1-2', { serial: SECOND });
  await expectStates(TokenState.BLANK, TokenState.BLANK);
  expect(agent.tokens()).toMatchObject([FIRST, SECOND].map((serial) => ({ serial, kind: 'pico' })));

  await pcscd.remove(FIRST);
  await expectStates(TokenState.FAULTY, TokenState.BLANK);
  await pcscd.insert(FIRST);
  await expectStates(TokenState.BLANK, TokenState.BLANK);
});

test('a card that only looks blank is not erased, although the one beside it is blank', async () => {
  await pcscd.insert(SECOND, 'unreadable');
  await eventually(() => expect(provision(SECOND)).rejects.toThrow('sc-hsm-tool does not confirm'));
  expect(await pcscd.instructions(SECOND)).not.toContain(INITIALIZE);

  // This card goes on to refuse the command.
  expect(await failureOf(provision(FIRST))).toBeDefined();
  expect(await pcscd.instructions(FIRST)).toContain(INITIALIZE);
  expect(await pcscd.instructions(SECOND)).not.toContain(INITIALIZE);
});

test('a card that looks blank is read afresh, since OpenSC remembers a failure to read it', async () => {
  await expectStates(TokenState.BLANK, TokenState.BLANK);
  await pcscd.insert(SECOND, 'unreadable');
  await eventually(async () => expect(await pcscd.instructions(SECOND)).toContain(SELECT));
});

test('the cards return after pcscd restarts', async () => {
  await pcscd.process.stop();
  await expectStates(TokenState.FAULTY, TokenState.FAULTY);
  await pcscd.process.start();
  await expectStates(TokenState.BLANK, TokenState.BLANK);
});
