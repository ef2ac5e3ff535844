import { randomBytes } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { secrets } from '@hsm/runtime/kube/kinds';
import { createAgeKeys } from '@hsm/testkit/age-keys';
import { eventually } from '@hsm/testkit/eventually';
import { runCommand } from '@hsm/testkit/run-command';
import { pluginOn } from '@hsm/testkit/sandbox/plugin';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, expect, test } from '@jest/globals';

/** Only another tool can make such a path. */
const BY_HAND = 'My Café/wi-fi';

let sandbox;
let hsm;
let identity;
let recipient;

beforeAll(async () => {
  sandbox = await startSandbox({
    prepare: (token) =>
      token.writePlain({
        'default/plain': { data: { user: 'admin123' } },
        [BY_HAND]: { data: { 'pass word': 'x' } },
      }),
  });
  hsm = pluginOn(sandbox);
  const keys = await createAgeKeys();
  identity = join(sandbox.dir, await hsm.file(keys.identity));
  ({ recipient } = keys);
  await hsm.run(
    'create default/db --generate password --from-literal empty= --description Orders --label team=a',
  );
  await hsm.run('create default/keystore --from-file store.jks=-', { input: randomBytes(100 * 1024) });
});
afterAll(() => sandbox?.stop());

const pathOf = (name) => join(sandbox.dir, name);

async function syncedSecrets(cluster) {
  return Array.fromAsync(['plain', 'db', 'keystore'], async (name) => {
    const metadata = { namespace: 'default', name };
    await cluster.kube.apply(hsmSecrets, {
      metadata,
      spec: { parentRef: cluster.parentRef, path: `default/${name}` },
    });
    const secret = await eventually(async () => (await cluster.kube.get(secrets, metadata)) ?? false);
    const description = secret.metadata.annotations?.['hsm.j5t.io/description'];
    return { data: secret.data, team: secret.metadata.labels.team, description };
  });
}

test('a backup restored to a new token in a new cluster brings every Secret back, byte for byte', async () => {
  const before = await syncedSecrets(sandbox);
  expect(before[1]).toMatchObject({ team: 'a', description: 'Orders' });
  await hsm.run(`backup all.age --recipient ${recipient}`);

  await using rebuilt = await startSandbox();
  const restore = `restore ${pathOf('all.age')} --identity ${identity}`;
  const plugin = pluginOn(rebuilt);
  expect((await plugin.run(`${restore} --dry-run`)).stdout).toMatch(
    /create +default\/db +\+empty, \+password/,
  );
  expect((await plugin.json('list')).count).toBe(0);
  expect((await plugin.attempt(`backup empty.age -r ${recipient}`)).code).toBe(3);
  await plugin.run(restore);
  expect(await syncedSecrets(rebuilt)).toEqual(before);
  expect(await plugin.json(restore)).toMatchObject({ written: 0 });
  await plugin.run(['update', BY_HAND, '--from-literal=name=home']);
  expect((await plugin.json(['get', BY_HAND])).data).toEqual({ 'pass word': 'x', name: 'home' });
});

test('the stock age tool opens a backup, and only its owner can read the file', async () => {
  await hsm.run(
    `backup stock.age --prefix default/plain -R ${await hsm.file(`# admins\r\n${recipient}\r\n`)}`,
  );
  const { stdout } = await runCommand('age', ['--decrypt', '--identity', identity, pathOf('stock.age')]);
  expect(JSON.parse(stdout).secrets).toMatchObject([
    { path: 'default/plain', data: { user: btoa('admin123') } },
  ]);
  expect((await stat(pathOf('stock.age'))).mode & 0o777).toBe(0o600);
});

test('restore overwrites only when asked, and never deletes', async () => {
  await hsm.run('create kept/a --from-literal key=old');
  const input = (await hsm.run(`backup - --prefix kept/ -r ${recipient}`)).stdoutBytes;
  await hsm.run('create kept/a --from-literal key=new');
  await hsm.run('create kept/b --from-literal key=later');
  const value = async (path) => (await hsm.run(`get ${path} --key key --raw`)).stdout;

  const refused = await hsm.attempt(`restore - -i ${identity}`, { input });
  expect(refused).toMatchObject({ code: 6, stdout: expect.stringMatching(/keep +kept\/a +~key/) });
  expect(await value('kept/a')).toBe('new');
  await hsm.run(`restore - -i ${identity} --overwrite`, { input });
  expect([await value('kept/a'), await value('kept/b')]).toEqual(['old', 'later']);
});

test('a secret that cannot be stored is named, and holds up no other, however large', async () => {
  const large = randomBytes(1024 * 1024).toString('base64');
  const entries = ['a', 'b', 'long'.repeat(200), 'c', 'd', 'e', 'f'].map((name) => ({
    path: `mixed/${name}`,
    data: { large },
  }));
  const input = JSON.stringify({ format: 'hsm-secrets-backup', version: 1, createdAt: '', secrets: entries });
  await runCommand('age', ['--recipient', recipient, '--output', pathOf('mixed.age')], { input });

  await using rebuilt = await startSandbox();
  const plugin = pluginOn(rebuilt);
  const { code, stderr } = await plugin.attempt(`restore ${pathOf('mixed.age')} -i ${identity}`);
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('longlong: a path has') });
  expect(await plugin.json(`backup again.age -r ${recipient}`)).toMatchObject({ secrets: 6 });
});

test('a passphrase typed on a terminal opens from a file', async () => {
  const typed = await hsm.onTerminal('backup typed.age --prefix default/db', [
    ['Passphrase:', 'correct horse\r'],
    ['again:', 'correct horse\r'],
  ]);
  expect(typed).toEqual({ code: 0, screen: expect.not.stringContaining('horse') });
  const opened = await hsm.run(`restore typed.age --passphrase-file ${await hsm.file('correct horse\r\n')}`);
  expect(opened.stdout).toContain('1 already the same');
});

test('an earlier backup is replaced only by a whole one, and only with --force', async () => {
  const backup = `backup ${await hsm.file('earlier', 'earlier.age')} -r ${recipient}`;
  expect((await hsm.attempt(backup)).code).toBe(6);
  await sandbox.nodes[0].unplug();
  await sandbox.waitForTokens(0);
  expect((await hsm.attempt(`${backup} --force`)).code).not.toBe(0);
  expect(await readFile(pathOf('earlier.age'), 'utf8')).toBe('earlier');

  await sandbox.nodes[0].plug();
  await sandbox.waitForTokens();
  await hsm.run(`${backup} --force`);
  expect(await readFile(pathOf('earlier.age'), 'utf8')).toMatch(/^age-encryption/);
});
