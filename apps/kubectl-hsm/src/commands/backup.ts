import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import type { BackupSecret } from '@hsm/api/backup/backup';
import type { BackupLock } from '@hsm/api/backup/backup-file';
import type { Client } from '@hsm/api/rest/client';
import type { ExportPage } from '@hsm/api/rest/secret-schemas';
import { decodeValues } from '@hsm/api/rest/values';
import { type Command, Option } from 'commander';
import { connect } from '../connection/session.ts';
import { Failure } from '../failure.ts';
import { fileProblem, readKeyFile, readLineFile } from '../input/read-input.ts';
import { count, note, say, warn } from '../terminal/output.ts';
import { withProgress } from '../terminal/progress.ts';
import { askHiddenTwice } from '../terminal/prompts.ts';
import { show } from '../terminal/show.ts';
import { type CommonOptions, defineCommand, repeatable } from './define-command.ts';

interface BackupOptions extends CommonOptions {
  readonly recipient?: readonly string[];
  readonly recipientsFile?: readonly string[];
  readonly passphraseFile?: string;
  readonly prefix?: string;
  readonly force?: boolean;
  readonly allowIncomplete?: boolean;
}

const STDOUT = '-';

export function addBackupCommand(program: Command): void {
  defineCommand(program, {
    name: 'backup',
    summary: 'Save every secret to an age-encrypted file',
    details: 'Without a recipient it asks for a passphrase. The stock age tool can open the file.',
    examples: ['backup secrets.age', 'backup secrets.age --recipients-file admins.txt'],
  })
    .argument('<file>', 'where to write it, or "-" for standard output')
    .option('-r, --recipient <age1...>', 'encrypt to this age public key', repeatable)
    .option('-R, --recipients-file <file>', 'encrypt to each age public key in this file', repeatable)
    .addOption(
      new Option('--passphrase-file <file>', 'encrypt with the passphrase in this file').conflicts([
        'recipient',
        'recipientsFile',
      ]),
    )
    .option('--prefix <prefix>', 'only paths that start with this')
    .option('--force', 'replace the file if it exists')
    .option('--allow-incomplete', 'save what can be read even if something cannot')
    .action(backup);
}

async function backup(file: string, options: BackupOptions): Promise<void> {
  if (file === STDOUT && process.stdout.isTTY)
    throw new Failure('usage', 'Name a file, or redirect the output.');
  if (file !== STDOUT && !options.force && existsSync(file)) {
    throw new Failure('conflict', `${file} exists. Choose another name, or add --force to replace it.`);
  }
  const { backupEncrypter } = await import('@hsm/api/backup/backup-file');
  const encrypt = backupEncrypter(await lockFrom(options));

  using session = await connect(options);
  const { secrets, problems } = await readEverything(session.client, options.prefix);
  for (const { path, message } of problems) warn(path ? `${path}: ${message}` : message);
  if (problems.length > 0 && !options.allowIncomplete) {
    throw new Failure(
      'failed',
      'No backup was written, since it would not be whole. Run kubectl hsm doctor, or add --allow-incomplete.',
    );
  }
  if (secrets.length === 0)
    throw new Failure('notFound', 'There are no secrets to save, so no file was written.');

  const content = await encrypt({
    createdAt: new Date().toISOString(),
    secrets: secrets.map(toBackupSecret),
  });
  const saved = `Saved ${count(secrets.length, 'secret')}`;
  if (file === STDOUT) {
    process.stdout.write(content);
    return note(`${saved}.`);
  }
  await save(file, content);
  show(options.output, { file, secrets: secrets.length, problems }, () => say(`${saved} to ${file}.`));
}

async function lockFrom({ recipient, recipientsFile, passphraseFile }: BackupOptions): Promise<BackupLock> {
  if (passphraseFile !== undefined)
    return { passphrase: await readLineFile(passphraseFile, '--passphrase-file') };
  if (!recipient && !recipientsFile) {
    return { passphrase: await askHiddenTwice('Passphrase', 'Use --recipient or --passphrase-file.') };
  }
  const { ageKeysIn } = await import('@hsm/api/backup/backup-file');
  const files = await Promise.all(
    (recipientsFile ?? []).map((name) => readKeyFile(name, '--recipients-file')),
  );
  return { recipients: [...(recipient ?? []), ...files.flatMap(ageKeysIn)] };
}

export function readEverything(
  client: Client,
  prefix: string | undefined,
): Promise<Pick<ExportPage, 'secrets' | 'problems'>> {
  return withProgress('Reading', async (report) => {
    const secrets: ExportPage['secrets'] = [];
    const problems: ExportPage['problems'] = [];
    for await (const page of client.exportSecrets({ prefix })) {
      secrets.push(...page.secrets);
      problems.push(...page.problems);
      report(`${secrets.length} of ${count(page.total, 'secret')}`);
    }
    return { secrets, problems };
  });
}

function toBackupSecret({ path, data, metadata }: ExportPage['secrets'][number]): BackupSecret {
  const blank = { description: '', labels: {}, format: '', dataType: '', createdAt: '', source: '' };
  return { path, data: decodeValues(data), metadata: { ...blank, ...metadata } };
}

/** An older backup of that name stays whole until the new one is on the disk. */
async function save(file: string, content: Uint8Array): Promise<void> {
  const draft = `${file}.${randomUUID()}.tmp`;
  try {
    await writeFile(draft, content, { flag: 'wx', mode: 0o600, flush: true });
    await rename(draft, file);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    throw new Failure('failed', `Cannot write ${file}: ${fileProblem(error)}.`);
  }
}
