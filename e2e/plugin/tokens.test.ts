import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { pluginOn } from '@hsm/testkit/sandbox/plugin';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { createToken, TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { parse } from 'yaml';

// The tests tell one story, in order: one token, then a blank second one that joins it.

const NEW_PIN = '917355';

let sandbox;
let hsm;
let first;
let second;

beforeAll(async () => {
  sandbox = await startSandbox({
    nodes: 2,
    device: false,
    token: async (folder, node) =>
      modelCard(await createToken(folder), { serial: `CARD${node}`, blank: node === 2 }),
    prepare: (card, node) => node === 2 && card.unplug(),
  });
  hsm = pluginOn(sandbox);
  [first, second] = sandbox.nodes.map(({ token }) => token);
});
afterAll(() => sandbox?.stop());

const mirror = (policy) => sandbox.applyDevice({ mirroring: { policy } });
const doctorSays = (text) =>
  eventually(async () => expect((await hsm.attempt('doctor')).stdout).toMatch(text));
const storedPin = async () => atob((await sandbox.kube.get(secrets, sandbox.pinSecret)).data.pin);

test('doctor asks for an HSMDevice, and is content once there is one', async () => {
  expect(await hsm.attempt('doctor')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('no HSMDevice'),
  });
  expect((await hsm.attempt('health')).code).toBe(5);
  await mirror('None');
  await sandbox.waitForTokens(1);
  await hsm.run('create db --from-literal password=one');
  expect((await hsm.run('doctor')).stdout).toContain('No faults found');
  expect(await hsm.json('health')).toMatchObject({
    health: { status: 'healthy' },
    deviceStatus: { devices: { CARD1: true } },
    deviceInfo: { deviceInfos: { CARD1: { Label: 'Pico-HSM' } } },
  });
});

test("status and doctor explain the predecessor's resources, and doctor's rules mend them", async () => {
  const { parentRef } = sandbox;
  const namespace = await sandbox.createNamespace('shop');
  const stray = { namespace, name: 'stray' };
  await sandbox.kube.create(hsmSecrets, { metadata: { namespace, name: 'db' }, spec: { parentRef } });
  await sandbox.kube.create(hsmSecrets, { metadata: stray, spec: { parentRef: { name: 'typo' } } });
  await eventually(async () => expect((await hsm.run('status')).stdout).toMatch(/shop\/db +AccessDenied/));
  expect((await hsm.run('status')).stdout).toMatch(/CARD1 +node-1 +Ready +Primary +1 +\d+% +Full/);

  const faults = JSON.parse((await hsm.attempt('doctor -o json')).stdout).findings.filter(
    ({ level }) => level === 'fault',
  );
  expect(faults).toMatchObject([
    {
      check: 'parentRef',
      message: expect.stringContaining('shop/stray'),
      fix: expect.stringContaining(parentRef.name),
    },
    { check: 'Grants' },
  ]);
  await sandbox.kube.delete(hsmSecrets, stray);
  await sandbox.applyDevice({
    mirroring: { policy: 'None' },
    access: parse(faults[1].fix.replace(/.*/, '')),
  });
  await doctorSays('No faults found');
  await sandbox.kube.delete(hsmSecrets, { namespace, name: 'db' });
});

test('a blank stranger waits, and is approved and provisioned; a token in use is never provisioned', async () => {
  await second.plug();
  await doctorSays('kubectl hsm devices approve CARD2');
  expect((await hsm.run('devices --detailed')).stdout).toMatch(/CARD2 +node-2 +Waiting/);
  expect((await hsm.attempt('devices approve CARD9')).code).toBe(3);
  await hsm.run('devices approve CARD2');
  await doctorSays('kubectl hsm provision CARD2');

  expect((await hsm.attempt('provision CARD1')).code).toBe(6);
  expect((await hsm.run('provision CARD2')).stdout).toContain('sandbox-so-pin');
  await sandbox.waitForTokens(2);
  expect(await hsm.json('devices')).toMatchObject({ devices: { CARD1: true, CARD2: true }, totalDevices: 2 });
});

test('unmirrored tokens are reported until mirroring fills the new one', async () => {
  await doctorSays('2 tokens that are not mirrored');
  expect(await hsm.attempt('mirror status')).toMatchObject({
    code: 6,
    stdout: expect.stringMatching(/db +CARD2 +node-2 +missing/),
  });
  await mirror('Active');
  await eventually(async () =>
    expect((await hsm.run('mirror sync --force -o table')).stdout).toContain('2 tokens agree'),
  );
  expect((await hsm.run('list --show-devices')).stdout).toContain('CARD1,CARD2');
});

test('a write names the token that missed it, and mirror resolve keeps the copy that is chosen', async () => {
  await second.unplug();
  await sandbox.waitForTokens(1);
  expect((await hsm.run('update db --from-literal password=two')).stderr).toContain('CARD2');
  expect((await hsm.attempt('mirror status')).code).toBe(5);
  await first.unplug();
  await sandbox.waitForTokens(0);
  await second.plug();
  await sandbox.waitForTokens(1);
  expect((await hsm.attempt('get db --key password')).code).toBe(5);
  expect((await hsm.run('get db --key password --from-token CARD2')).stdout).toBe('one\n');

  await hsm.run('mirror resolve db --keep CARD2');
  await first.plug();
  await sandbox.waitForTokens(2);
  await hsm.run('mirror sync');
  expect((await hsm.run('get db --key password')).stdout).toBe('one\n');
});

test('rotate-pin catches a wrong PIN, asks first, and changes tokens and Secret together', async () => {
  const files = async (oldPin) =>
    `--old-pin-file ${await hsm.file(`${oldPin}\n`)} --new-pin-file ${await hsm.file(NEW_PIN)}`;
  expect((await hsm.attempt(`rotate-pin --yes ${await files('000000')}`)).code).toBe(2);
  expect((await hsm.attempt(`rotate-pin ${await files(TOKEN_PIN)}`, { input: 'n\n' })).code).toBe(1);
  await hsm.run(`rotate-pin --dry-run --old-pin ${TOKEN_PIN} --new-pin ${NEW_PIN}`);
  expect(await storedPin()).toBe(TOKEN_PIN);

  const { code, screen } = await hsm.onTerminal('rotate-pin', [
    ['Current PIN', `${TOKEN_PIN}\r`],
    ['New PIN', `${NEW_PIN}\r`],
    ['again', `${NEW_PIN}\r`],
    ['[y/N]', 'y\r'],
  ]);
  expect({ code, screen }).toEqual({ code: 0, screen: expect.stringContaining('2 of 2 tokens') });
  expect(screen).not.toMatch(new RegExp(`${TOKEN_PIN}|${NEW_PIN}`));
  expect([await storedPin(), first.triesLeft, second.triesLeft]).toEqual([NEW_PIN, 3, 3]);
  first.pin = second.pin = NEW_PIN;
});

test.each([
  [1, 'devices allow-pin-try CARD2', ' --yes'],
  [0, 'unblock CARD2', ''],
])('with %d PIN tries left, doctor suggests %s, which opens the token', async (tries, command, flags) => {
  await second.unplug();
  await sandbox.waitForTokens(1);
  second.triesLeft = tries;
  await second.plug();
  await doctorSays(`kubectl hsm ${command}`);
  await hsm.run(command + flags);
  await sandbox.waitForTokens(2);
  expect(second.triesLeft).toBe(3);
});

test('a lost token is forgotten only on purpose', async () => {
  await second.unplug();
  await doctorSays('kubectl hsm devices forget CARD2');
  expect((await hsm.attempt('devices forget CARD2')).code).toBe(2);
  await hsm.run('devices forget CARD2', { input: 'y\n' });
  await doctorSays('No faults found');
});

test('damage stops a backup, and leaves absent paths unknown, until it is accepted', async () => {
  const [page] = await first.readObjects();
  await first.breakObject(page.label);
  await eventually(() => hsm.run('devices reindex CARD1'));
  await doctorSays('kubectl hsm devices accept-damage CARD1');
  expect((await hsm.attempt('get other')).code).toBe(5);
  const backup = await hsm.attempt(`backup damaged.age --passphrase-file ${await hsm.file('correct horse')}`);
  expect(backup).toMatchObject({ code: 1, stderr: expect.stringContaining('--allow-incomplete') });

  await hsm.run('devices accept-damage CARD1 --yes');
  await eventually(async () => expect((await hsm.attempt('get other')).code).toBe(3));
});
