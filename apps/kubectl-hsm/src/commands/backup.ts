import type { BackupSecret } from '@hsm/api/backup/backup';
import type { Client } from '@hsm/api/rest/client';
import { decodeValues } from '@hsm/api/rest/values';
import { addRestoreOptions, openBackup, type RestoreOptions } from '@hsm/terminal/open-backup';
import { count } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import {
  addBackupOptions,
  type BackupOptions,
  type BackupProblem,
  prepareBackup,
} from '@hsm/terminal/save-backup';
import type { Command } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand } from './define-command.ts';
import type { Stored } from './read-if-present.ts';
import { storeMany } from './store-many.ts';

const NO_METADATA = { description: '', labels: {}, format: '', dataType: '', createdAt: '', source: '' };

export function addBackupCommands(program: Command): void {
  const backupCommand = defineCommand(program, {
    name: 'backup',
    summary: 'Save every secret to an age-encrypted file',
    details: 'Without a recipient it asks for a passphrase. The stock age tool can open the file.',
    examples: ['backup secrets.age', 'backup secrets.age --recipients-file admins.txt'],
  });
  addBackupOptions(backupCommand).action(backup);

  const restoreCommand = defineCommand(program, {
    name: 'restore',
    summary: 'Store the secrets of a backup',
    details: 'It shows its plan first, never deletes, and overwrites only if you ask.',
    examples: [
      'restore secrets.age --dry-run',
      'restore secrets.age -i key.txt --prefix orders/ --overwrite',
    ],
  });
  addRestoreOptions(restoreCommand).action(restore);
}

async function backup(file: string, options: CommonOptions & BackupOptions): Promise<void> {
  const save = await prepareBackup(file, options);
  using session = await connect(options);
  const { secrets, problems } = await readEverything(session.client, options.prefix);
  await save(secrets, problems);
}

async function restore(file: string, options: CommonOptions & RestoreOptions): Promise<void> {
  const incoming = await openBackup(file, options);
  using session = await connect(options);
  const { secrets, problems } = await readEverything(session.client, options.prefix);
  const stored = new Map<string, Stored>(secrets.map((secret) => [secret.path, secret]));
  for (const { path } of problems) if (path) stored.set(path, { version: undefined, data: new Map() });
  await storeMany(incoming, stored, session.client.restore, options);
}

function readEverything(client: Client, prefix: string | undefined) {
  return withProgress('Reading', async (report) => {
    const secrets: (BackupSecret & Stored)[] = [];
    const problems: BackupProblem[] = [];
    for await (const page of client.exportSecrets({ prefix })) {
      for (const { path, version, data, metadata } of page.secrets) {
        secrets.push({ path, version, data: decodeValues(data), metadata: { ...NO_METADATA, ...metadata } });
      }
      problems.push(...page.problems);
      report(`${secrets.length} of ${count(page.total, 'secret')}`);
    }
    return { secrets, problems };
  });
}
