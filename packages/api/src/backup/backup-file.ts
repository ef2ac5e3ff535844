import { armor, Decrypter, Encrypter } from 'age-encryption';
import { type Backup, BackupError, formatBackup, parseBackup } from './backup.ts';

export type BackupLock = { readonly recipients: readonly string[] } | { readonly passphrase: string };
export type BackupKey = { readonly identities: readonly string[] } | { readonly passphrase: string };

/** The keys in an age recipients file or identity file: one a line, with `#` comments. */
export function ageKeysIn(text: string): string[] {
  return contentLines(text).filter((line) => !line.startsWith('#'));
}

function contentLines(text: string): string[] {
  return text
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter(Boolean);
}

/** Checks the lock at once, so that a mistyped recipient is caught before any secret is read. */
export function backupEncrypter(lock: BackupLock): (backup: Backup) => Promise<Uint8Array> {
  const encrypter = new Encrypter();
  if ('passphrase' in lock) {
    if (lock.passphrase === '') throw new BackupError('The passphrase is empty.');
    encrypter.setPassphrase(lock.passphrase);
  } else {
    addKeys(lock.recipients, (key) => encrypter.addRecipient(key), 'recipient', 'age1');
  }
  return (backup) => encrypter.encrypt(formatBackup(backup));
}

/** What opens this file. */
export function backupLockKind(file: Uint8Array): 'passphrase' | 'identity' {
  return start(binaryForm(file)).includes('\n-> scrypt ') ? 'passphrase' : 'identity';
}

export async function decryptBackup(file: Uint8Array, key: BackupKey): Promise<Backup> {
  const binary = binaryForm(file);
  const decrypter = new Decrypter();
  if ('passphrase' in key) decrypter.addPassphrase(key.passphrase);
  else addKeys(key.identities, (line) => decrypter.addIdentity(line), 'identity', 'AGE-SECRET-KEY-');
  const json = await decrypter.decrypt(binary, 'text').catch((error: unknown) => {
    const wrongKey = error instanceof Error && error.message.includes('no identity matched');
    const kind = 'passphrase' in key ? 'passphrase' : 'identity';
    throw new BackupError(wrongKey ? `That ${kind} does not open this backup.` : DAMAGED);
  });
  return parseBackup(json);
}

const DAMAGED = 'The backup is damaged or cut short. Use another copy.';

function addKeys(keys: readonly string[], add: (key: string) => void, noun: string, prefix: string): void {
  if (keys.length === 0) throw new BackupError(`No ${noun} was given.`);
  for (const [index, key] of keys.entries()) {
    try {
      add(key);
    } catch {
      // The library's error can quote the key.
      throw new BackupError(
        `Key ${index + 1} is not an age ${noun}. One starts with "${prefix}" and comes from age-keygen.`,
      );
    }
  }
}

function start(file: Uint8Array): string {
  return new TextDecoder().decode(file.subarray(0, 64));
}

function binaryForm(file: Uint8Array): Uint8Array {
  if (start(file).startsWith('age-encryption.org/')) return file;
  if (!start(file).trimStart().startsWith('-----BEGIN AGE ')) {
    throw new BackupError('This is not an age-encrypted file.');
  }
  try {
    // Mail and editors pad lines, and the library allows no padding.
    return armor.decode(contentLines(new TextDecoder().decode(file)).join('\n'));
  } catch {
    throw new BackupError(DAMAGED);
  }
}
