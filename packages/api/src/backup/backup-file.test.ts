import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { ageKeysIn, backupEncrypter, backupLockKind, decryptBackup } from './backup-file.ts';
import { formatBackup } from './backup.ts';

const testdata = (name) => fileURLToPath(new URL(`testdata/${name}`, import.meta.url));
const identities = ageKeysIn(readFileSync(testdata('identity.txt'), 'utf8'));
const recipient = await identityToRecipient(identities[0]);
const encrypt = backupEncrypter({ recipients: [recipient] });
const stockAge = (input, ...flags) => execFileSync('age', flags, { input });

const noMetadata = { description: '', labels: {}, format: '', dataType: '', createdAt: '', source: '' };
const backup = {
  createdAt: '2027-01-02T03:04:05.000Z',
  secrets: [
    {
      path: 'orders/db',
      data: new Map([
        ['password', new TextEncoder().encode('pässword\n')],
        ['empty', new Uint8Array()],
        ['__proto__', Uint8Array.from({ length: 256 }, (_, byte) => byte)],
      ]),
      metadata: {
        description: 'Orders database',
        labels: { team: 'orders' },
        format: 'text',
        dataType: 'plaintext',
        createdAt: '2026-12-01T00:00:00Z',
        source: 'kubectl-hsm',
      },
    },
    { path: 'bare', data: new Map([['data', Uint8Array.of(0)]]), metadata: noMetadata },
  ],
};

// Never regenerate these files: they stand for the backups that users already hold.
test('opens a format 1 backup with its identity', async () => {
  const file = readFileSync(testdata('format-1.age'));
  expect(backupLockKind(file)).toBe('identity');
  expect(await decryptBackup(file, { identities })).toEqual(backup);
});

test('opens a format 1 backup with its passphrase, and with no other', async () => {
  const file = readFileSync(testdata('format-1-passphrase.age'));
  expect(backupLockKind(file)).toBe('passphrase');
  expect(await decryptBackup(file, { passphrase: 'correct horse' })).toEqual(backup);
  await expect(decryptBackup(file, { passphrase: 'wrong' })).rejects.toThrow('passphrase does not open');
});

test('the stock age tool opens what we write', async () => {
  const json = stockAge(await encrypt(backup), '--decrypt', '--identity', testdata('identity.txt'));
  expect(json.toString()).toBe(formatBackup(backup));
});

test('opens what the stock age tool armours, after a trip through Windows mail', async () => {
  const armoured = stockAge(formatBackup(backup), '--armor', '--recipient', recipient).toString();
  const file = Buffer.from(`\uFEFF${armoured.replaceAll('\n', ' \r\n')}`);
  expect(await decryptBackup(file, { identities })).toEqual(backup);
});

test('tells a wrong identity from a damaged file', async () => {
  const file = await encrypt(backup);
  await expect(decryptBackup(file, { identities: [await generateIdentity()] })).rejects.toThrow(
    'identity does not open',
  );
  await expect(decryptBackup(file.subarray(0, -1), { identities })).rejects.toThrow('damaged or cut short');
  await expect(decryptBackup(Buffer.from('{}'), { identities })).rejects.toThrow('not an age-encrypted');
});

const document = (fields) =>
  JSON.stringify({ format: 'hsm-secrets-backup', version: 1, createdAt: '', secrets: [], ...fields });
const empty = { path: 'a', data: {} };

test.each([
  ['hunter2', 'The file was decrypted, but it is not a backup of HSM secrets.'],
  [document({ version: 2 }), 'The backup has format 2. Upgrade this program to open it.'],
  [
    document({ secrets: [{ path: 'a', data: { k: 'hunter2' } }] }),
    'The backup is malformed at secrets.0.data.',
  ],
  [document({ secrets: [empty, empty] }), 'The backup is malformed: it lists a path twice.'],
])('refuses %s without quoting it', async (content, message) => {
  const file = stockAge(content, '--recipient', recipient);
  await expect(decryptBackup(file, { identities })).rejects.toMatchObject({ message });
});

test('refuses a lock that nothing would open, without quoting it', () => {
  expect(() => backupEncrypter({ recipients: [] })).toThrow('No recipient');
  expect(() => backupEncrypter({ passphrase: '' })).toThrow('empty');
  expect(() => backupEncrypter({ recipients: identities })).toThrow(
    /^Key 1 is not an age recipient\. [^A]*$/,
  );
});
