import { glob, readFile, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { TokenState } from '@hsm/protocol/agent';
import { eventually } from '@hsm/testkit/eventually';
import { modelCard, type ModelCard } from '@hsm/testkit/tokens/card-model';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { plugUsb } from '../testing/plug-usb.ts';
import { failureOf, startAgent, type Agent } from '../testing/start-agent.ts';

let agent: Agent;
let pico: ModelCard;
let otherPico: ModelCard;
let libraryPath: string;
let unplugPico: () => Promise<void>;
const serials = () => agent.tokens().map(({ serial }) => serial);

beforeAll(async () => {
  agent = await startAgent();
  pico = await modelCard(agent.token, { serial: 'BBBB000000000002' });
  otherPico = await modelCard(await createToken(agent.token.folder), { serial: 'AAAA000000000001' });
  libraryPath = pico.module;
});
afterAll(() => agent.stop());

test('a token plugged in later is found, and one that the module lists without a USB device is not', async () => {
  expect(await agent.configure({ libraryPath, autoDiscovery: true, maxDevices: 1 })).toMatchObject({
    tokens: [],
    faults: [],
  });
  await plugUsb(agent.sysfs, '1-1', { id: '046d:c31c', serial: 'KEYBOARD', interfaceClass: '03' });
  unplugPico = await plugUsb(agent.sysfs, '1-2', { serial: pico.serial });
  expect(await agent.reaches(TokenState.NEEDS_LOGIN)).toMatchObject({
    serial: pico.serial,
    kind: 'pico',
    devicePath: expect.stringMatching(/^\/dev\/bus\/usb\/001\/\d{3}$/),
  });
  expect(serials()).toEqual([pico.serial]);
});

test('a token past maxDevices displaces none and is never sent a PIN', async () => {
  await agent.login(pico.serial);
  await plugUsb(agent.sysfs, '1-3.1', { serial: otherPico.serial });
  const { tokens } = await agent.configure({ libraryPath, autoDiscovery: true, maxDevices: 1 });
  expect(tokens).toMatchObject([{ serial: pico.serial, state: TokenState.READY }]);
  expect(await failureOf(agent.login(otherPico.serial))).toBe('absent');
  expect([pico.counts().C_Login, otherPico.counts().C_Login]).toEqual([1, 0]);
});

test('each PIN goes to the slot with its USB serial, although the PKCS#11 serials are equal', async () => {
  await agent.configure({ libraryPath, autoDiscovery: true });
  await agent.login(otherPico.serial, '000000');
  expect([pico.triesLeft, otherPico.triesLeft]).toEqual([3, 2]);
});

test('a replug between two looks at the bus still drops the PIN', async () => {
  await unplugPico();
  unplugPico = await plugUsb(agent.sysfs, '1-4', { serial: pico.serial });
  await agent.reaches(TokenState.NEEDS_LOGIN, pico.serial);
  await unplugPico();
  await eventually(() => expect(serials()).toEqual([otherPico.serial]));
});

test('a USB device that the module does not list is reported until it does', async () => {
  await otherPico.unplug();
  expect((await agent.reaches(TokenState.FAULTY)).message).toContain('pcscd');
  await otherPico.plug();
  await agent.reaches(TokenState.NEEDS_LOGIN);
});

test('the real OpenSC is the default, and each of its processes ignores the other readers', async () => {
  await plugUsb(agent.sysfs, '1-5', { serial: pico.serial });
  const { tokens } = await agent.configure({});
  expect(tokens.map(({ state }) => state)).toEqual([TokenState.FAULTY, TokenState.FAULTY]);
  const files = await Array.fromAsync(glob(join(agent.folder, 'opensc-*.conf')));
  const ignored = async (file: string) => (await readFile(file, 'utf8')).match(/[AB]{4}\d+/g)?.join();
  expect(new Set(await Promise.all(files.map(ignored)))).toEqual(new Set([pico.serial, otherPico.serial]));
});

test("a card that only looks blank to OpenSC is not erased without the card's own word", async () => {
  const card = await modelCard(await createToken(agent.token.folder), { blank: true });
  const asOpenSc = join(agent.folder, 'opensc-pkcs11.so');
  await symlink(card.module, asOpenSc);
  await plugUsb(agent.sysfs, '1-6', { serial: card.serial });
  await agent.configure({ libraryPath: asOpenSc, usb: [{ serialNumber: card.serial }] });
  const request = { serial: card.serial, soPin: '00112233AABBCCDD', pin: '135790' };
  await expect(agent.client.provision(request)).rejects.toThrow('sc-hsm-tool does not confirm');
  expect(card.counts().mutating).toBe(0);
});
