import type { Backup } from '@hsm/api/backup/backup';
import { decodeValues } from '@hsm/api/rest/values';
import type { Command } from 'commander';
import { connect } from '../connection/session.ts';
import { Failure } from '../failure.ts';
import { readInput, readKeyFile, readLineFile } from '../input/read-input.ts';
import { count, note } from '../terminal/output.ts';
import { askHidden } from '../terminal/prompts.ts';
import { applyPlan, type PlanOptions } from './apply-plan.ts';
import { readEverything } from './backup.ts';
import { defineCommand, repeatable } from './define-command.ts';
import type { Stored } from './read-if-present.ts';

interface RestoreOptions extends PlanOptions {
  readonly identity?: readonly string[];
  readonly passphraseFile?: string;
  readonly prefix?: string;
}

/** A little under the longest text that Node can hold. */
const MAX_BACKUP_BYTES = 500 * 1024 * 1024;

export function addRestoreCommand(program: Command): void {
  defineCommand(program, {
    name: 'restore',
    summary: 'Store the secrets of a backup',
    details: 'It shows its plan first, never deletes, and overwrites only if you ask.',
    examples: [
      'restore secrets.age --dry-run',
      'restore secrets.age -i key.txt --prefix orders/ --overwrite',
    ],
  })
    .argument('<file>', 'the backup, or "-" for standard input')
    .option('-i, --identity <file>', 'an age identity file, as age-keygen writes it', repeatable)
    .option('--passphrase-file <file>', 'read the passphrase from this file instead of asking')
    .option('--prefix <prefix>', 'only paths that start with this')
    .option('--overwrite', 'replace secrets that differ from the backup')
    .option('-y, --yes', 'do not ask before overwriting')
    .option('--dry-run', 'only show the plan')
    .action(restore);
}

async function restore(file: string, options: RestoreOptions): Promise<void> {
  const { prefix = '' } = options;
  const backup = await open(await readInput(file, MAX_BACKUP_BYTES), options);
  note(`The backup was made at ${backup.createdAt} and holds ${count(backup.secrets.length, 'secret')}.`);
  const wanted = backup.secrets.filter(({ path }) => path.startsWith(prefix));
  if (prefix && wanted.length === 0) throw new Failure('notFound', `No path in it starts with ${prefix}.`);

  using session = await connect(options);
  const { secrets, problems } = await readEverything(session.client, options.prefix);
  const stored = new Map<string, Stored>();
  for (const { path, version, data } of secrets) stored.set(path, { version, data: decodeValues(data) });
  for (const { path } of problems) if (path) stored.set(path, { version: undefined, data: new Map() });
  await applyPlan(wanted, stored, session.client.restore, options);
}

async function open(content: Uint8Array, { identity, passphraseFile }: RestoreOptions): Promise<Backup> {
  const { ageKeysIn, backupLockKind, decryptBackup } = await import('@hsm/api/backup/backup-file');
  if (backupLockKind(content) === 'passphrase') {
    const passphrase =
      passphraseFile === undefined
        ? await askHidden('Passphrase: ', 'This backup has a passphrase: use --passphrase-file.')
        : await readLineFile(passphraseFile, '--passphrase-file');
    return decryptBackup(content, { passphrase });
  }
  if (!identity) throw new Failure('usage', 'This backup was encrypted to an age key. Add --identity FILE.');
  const files = await Promise.all(identity.map((name) => readKeyFile(name, '--identity')));
  return decryptBackup(content, { identities: files.flatMap(ageKeysIn) });
}
