import type { BackupSecret } from '@hsm/api/backup/backup';
import { Mutation } from '@hsm/protocol/secret';
import { addRestoreOptions, openBackup, type RestoreOptions } from '@hsm/terminal/open-backup';
import { withProgress } from '@hsm/terminal/progress';
import { runPlan } from '@hsm/terminal/run-plan';
import { addBackupOptions, prepareBackup, type BackupOptions } from '@hsm/terminal/save-backup';
import type { Command } from 'commander';
import type { Store } from '../store/store.ts';
import { incompleteness, liveSecrets, metadataDocument } from './held-secrets.ts';
import { openSession, run, type TokenOptions } from './session.ts';
import { toBuffers } from './write-commands.ts';

export function addBackupCommands(program: Command): void {
  run(
    addBackupOptions(program.command('backup')).description('Save every secret to an age-encrypted file'),
    backup,
  );
  run(addRestoreOptions(program.command('restore')).description('Store the secrets of a backup'), restore);
}

async function backup(options: TokenOptions & BackupOptions, file: string): Promise<void> {
  const save = await prepareBackup(file, options);
  await using session = await openSession(options);
  const live = liveSecrets(session.store, options.prefix);
  const doubt = incompleteness(session.store);
  await save(
    live
      .filter(([, { fault }]) => !fault)
      .map(([path, { current }]) => ({ path, data: current.data, metadata: metadataDocument(current) })),
    [
      ...live.flatMap(([path, { fault }]) => (fault ? { path, message: fault } : [])),
      ...(doubt ? [{ message: doubt }] : []),
    ],
  );
}

async function restore(options: TokenOptions & RestoreOptions, file: string): Promise<void> {
  const incoming = await openBackup(file, options);
  await using session = await openSession(options);
  const { store } = session;
  const stored = (path: string) => {
    const held = store.secrets.get(path);
    if (!held || held.current.deleted) return undefined;
    // Nothing equals a secret that cannot be read, so replacing it takes --overwrite.
    return held.fault ? new Map() : held.current.data;
  };
  await runPlan(incoming, stored, (secrets) => storeAll(store, secrets, options), options);
}

/** Gives the reason for each path that was refused. */
async function storeAll(store: Store, secrets: readonly BackupSecret[], { overwrite }: RestoreOptions) {
  const mutations = secrets.map(({ path, data, metadata }) =>
    Mutation.create({
      path,
      // A damaged page may hold a newer version than the backup.
      expect: { $case: 'expectAbsent', value: !overwrite },
      change: {
        $case: 'put',
        value: {
          restore: true,
          data: toBuffers(data),
          metadata: { ...metadata, labels: new Map(Object.entries(metadata.labels)) },
        },
      },
    }),
  );
  const results = await withProgress('Writing', () => store.write(mutations));
  return new Map(
    secrets.flatMap(({ path }, index) => {
      const outcome = results[index]?.outcome;
      return outcome?.$case === 'refused' ? [[path, outcome.value.message] as const] : [];
    }),
  );
}
