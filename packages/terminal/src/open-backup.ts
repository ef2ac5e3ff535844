import type { Backup, BackupSecret } from '@hsm/api/backup/backup';
import type { Command } from 'commander';
import { Failure } from './failure.ts';
import { repeatable } from './options.ts';
import { count, note } from './output.ts';
import { askHidden } from './prompts.ts';
import { readInput, readLineFile } from './read-input.ts';
import { addPlanOptions, type PlanOptions } from './run-plan.ts';
import { readAgeKeys } from './save-backup.ts';

export interface RestoreOptions extends PlanOptions {
  readonly identity?: readonly string[];
  readonly passphraseFile?: string;
  readonly prefix?: string;
}

/** A little under the longest text that Node can hold. */
const MAX_BACKUP_BYTES = 500 * 1024 * 1024;

export function addRestoreOptions(command: Command): Command {
  command
    .argument('<file>', 'the backup, or "-" for standard input')
    .option('-i, --identity <file>', 'an age identity file, as age-keygen writes it', repeatable)
    .option('--passphrase-file <file>', 'read the passphrase from this file instead of asking')
    .option('--prefix <prefix>', 'only paths that start with this');
  return addPlanOptions(command);
}

/** The secrets in a backup file that are under `--prefix`. */
export async function openBackup(file: string, options: RestoreOptions): Promise<BackupSecret[]> {
  const { prefix = '' } = options;
  const { createdAt, secrets } = await decrypt(await readInput(file, MAX_BACKUP_BYTES), options);
  note(`The backup was made at ${createdAt} and holds ${count(secrets.length, 'secret')}.`);
  const wanted = secrets.filter(({ path }) => path.startsWith(prefix));
  if (prefix && wanted.length === 0) throw new Failure('notFound', `No path in it starts with ${prefix}.`);
  return wanted;
}

async function decrypt(content: Uint8Array, { identity, passphraseFile }: RestoreOptions): Promise<Backup> {
  const { backupLockKind, decryptBackup } = await import('@hsm/api/backup/backup-file');
  if (backupLockKind(content) === 'passphrase') {
    const passphrase =
      passphraseFile === undefined
        ? await askHidden('Passphrase: ', 'This backup has a passphrase: use --passphrase-file.')
        : await readLineFile(passphraseFile, '--passphrase-file');
    return decryptBackup(content, { passphrase });
  }
  if (!identity) throw new Failure('usage', 'This backup was encrypted to an age key. Add --identity FILE.');
  return decryptBackup(content, { identities: await readAgeKeys(identity, '--identity') });
}
