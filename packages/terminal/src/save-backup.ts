import { randomUUID } from 'node:crypto';
import { realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import type { BackupSecret } from '@hsm/api/backup/backup';
import type { BackupLock } from '@hsm/api/backup/backup-file';
import { type Command, Option } from 'commander';
import { Failure } from './failure.ts';
import { type OutputOptions, repeatable } from './options.ts';
import { count, note, say, warn } from './output.ts';
import { askHiddenTwice } from './prompts.ts';
import { fileProblem, readKeyFile, readLineFile } from './read-input.ts';
import { show } from './show.ts';

export interface BackupOptions extends OutputOptions {
  readonly recipient?: readonly string[];
  readonly recipientsFile?: readonly string[];
  readonly passphraseFile?: string;
  readonly prefix?: string;
  readonly force?: boolean;
  readonly allowIncomplete?: boolean;
}

/** Something that could not be read, so that a backup would not be whole. */
export interface BackupProblem {
  readonly path?: string;
  readonly message: string;
}

const STDOUT = '-';

export function addBackupOptions(command: Command): Command {
  const passphraseFile = new Option('--passphrase-file <file>', 'encrypt with the passphrase in this file');
  return command
    .argument('<file>', 'where to write it, or "-" for standard output')
    .option('-r, --recipient <key>', 'encrypt to this age public key', repeatable)
    .option('-R, --recipients-file <file>', 'encrypt to each age public key in this file', repeatable)
    .addOption(passphraseFile.conflicts(['recipient', 'recipientsFile']))
    .option('--prefix <prefix>', 'only paths that start with this')
    .option('--force', 'replace the file if it exists')
    .option('--allow-incomplete', 'save what can be read even if something cannot');
}

/** Checks the file and the keys before any secret is read. The result encrypts, saves and reports. */
export async function prepareBackup(file: string, options: BackupOptions) {
  await checkDestination(file, options);
  const { backupEncrypter } = await import('@hsm/api/backup/backup-file');
  const encrypt = backupEncrypter(await lockFrom(options));

  return async (secrets: readonly BackupSecret[], problems: readonly BackupProblem[]): Promise<void> => {
    for (const { path, message } of problems) warn(path ? `${path}: ${message}` : message);
    if (problems.length > 0 && !options.allowIncomplete) {
      throw new Failure('failed', 'No file was written. Mend the above, or add --allow-incomplete.');
    }
    if (secrets.length === 0) throw new Failure('notFound', 'No file was written: there are no secrets.');

    const content = await encrypt({ createdAt: new Date().toISOString(), secrets });
    const saved = `Saved ${count(secrets.length, 'secret')}`;
    if (file === STDOUT) {
      process.stdout.write(content);
      return note(`${saved}.`);
    }
    await checkDestination(file, options);
    await save(file, content);
    show(options.output, { file, secrets: secrets.length, problems }, () => say(`${saved} to ${file}.`));
  };
}

async function checkDestination(file: string, { force }: BackupOptions): Promise<void> {
  if (file === STDOUT) {
    if (process.stdout.isTTY) throw new Failure('usage', 'Name a file, or redirect the output.');
    return;
  }
  const existing = await stat(file).catch(() => undefined);
  if (!existing) return;
  if (!existing.isFile()) throw new Failure('usage', `${file} is not a file. For standard output, use "-".`);
  if (!force) throw new Failure('conflict', `${file} exists. Choose another name, or add --force.`);
}

async function lockFrom({ recipient, recipientsFile, passphraseFile }: BackupOptions): Promise<BackupLock> {
  if (passphraseFile !== undefined) {
    return { passphrase: await readLineFile(passphraseFile, '--passphrase-file') };
  }
  if (!recipient && !recipientsFile) {
    return { passphrase: await askHiddenTwice('Passphrase', 'Use --recipient or --passphrase-file.') };
  }
  return {
    recipients: [...(recipient ?? []), ...(await readAgeKeys(recipientsFile ?? [], '--recipients-file'))],
  };
}

export async function readAgeKeys(files: readonly string[], flag: string): Promise<string[]> {
  const { ageKeysIn } = await import('@hsm/api/backup/backup-file');
  return (await Promise.all(files.map((file) => readKeyFile(file, flag)))).flatMap(ageKeysIn);
}

/** An older backup of that name stays whole until the new one is on the disk. */
async function save(file: string, content: Uint8Array): Promise<void> {
  const target = await realpath(file).catch(() => file);
  const draft = `${target}.${randomUUID()}.tmp`;
  try {
    await writeFile(draft, content, { flag: 'wx', mode: 0o600, flush: true });
    await rename(draft, target);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    throw new Failure('failed', `Cannot write ${file}: ${fileProblem(error)}.`);
  }
}
