import { diffKeys, hasChanges } from '@hsm/api/backup/diff-keys';
import type { Client } from '@hsm/api/rest/client';
import type { SecretMetadata } from '@hsm/api/rest/secret-schemas';
import { encodeValues } from '@hsm/api/rest/values';
import { checkPath } from '@hsm/terminal/check-path';
import { addValueOptions, collectValues, splitPair, type ValueSources } from '@hsm/terminal/collect-values';
import { Failure } from '@hsm/terminal/failure';
import { repeatable } from '@hsm/terminal/options';
import { count, note, say, some } from '@hsm/terminal/output';
import { printableLine } from '@hsm/terminal/printable';
import { withProgress } from '@hsm/terminal/progress';
import { markedKeys } from '@hsm/terminal/run-plan';
import { sayBeside, show } from '@hsm/terminal/show';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, pathArgument } from './define-command.ts';
import { readIfPresent } from './read-if-present.ts';
import { reportWrite } from './report-write.ts';
import type { SyncOptions } from './sync.ts';

interface WriteOptions extends CommonOptions, ValueSources, SyncOptions {
  readonly description?: string;
  readonly label?: readonly string[];
  readonly replace?: boolean;
  readonly mustExist?: boolean;
  readonly ifVersion?: string;
  readonly dryRun?: boolean;
  readonly diff?: boolean;
}

export function addCreateCommands(program: Command): void {
  const create = defineCommand(program, {
    name: 'create',
    summary: 'Store a secret',
    details: 'If the path already holds one, the keys given are set and its other keys stay.',
    examples: [
      'create orders/db --from-literal user=app --generate password --sync orders',
      'create orders/app --from-env-file .env',
      'create orders/tls --from-file tls.crt=cert.pem --from-file tls.key=key.pem',
      'create orders/api --from-file token=- < token.txt',
    ],
  });
  addWriteOptions(create)
    .option('--replace', 'remove the keys that are not given')
    .action((path: string, options: WriteOptions) => write(path, options));

  const update = defineCommand(program, {
    name: 'update',
    summary: 'Set keys of a secret that already exists',
    details: 'Its other keys stay. To remove them, use create --replace.',
    examples: ['update orders/db --generate password=48', 'update orders/app --from-env-file .env --dry-run'],
  });
  addWriteOptions(update)
    .addOption(new Option('--replace').hideHelp())
    .action((path: string, options: WriteOptions) => write(path, { ...options, mustExist: true }));
}

function addWriteOptions(command: Command): Command {
  return addValueOptions(command)
    .addArgument(pathArgument())
    .option('--description <text>', 'what the secret is for')
    .option('--label <name=value>', 'the labels of the secret and of its Secrets', repeatable)
    .option('--if-version <version>', 'write only if this is still the current version')
    .option('--dry-run', 'name the keys that would change, and change nothing')
    .option('--diff', 'name the keys that change')
    .option('--sync <namespace[/name]>', 'also make an HSMSecret, and wait until its Secret is current')
    .option('--type <type>', "with --sync: the Secret's type, such as kubernetes.io/tls")
    .option('--timeout <seconds>', 'with --sync: how long to wait', seconds, 60);
}

function seconds(text: string): number {
  if (!/^\d+s?$/.test(text)) throw new InvalidArgumentError('Give a whole number of seconds.');
  return Number.parseInt(text, 10);
}

async function write(path: string, options: WriteOptions): Promise<void> {
  if (!options.mustExist) checkPath(path);
  if (options.replace && options.mustExist) throw new Failure('usage', 'Use create --replace.');
  if (options.type !== undefined && options.sync === undefined)
    throw new Failure('usage', '--type needs --sync.');
  const metadata = metadataFrom(options);
  const values = await collectValues(options);
  if (values.size === 0 && !(metadata && options.mustExist)) {
    throw new Failure('usage', 'Give at least one value: see --from-literal, --from-file and --generate.');
  }

  using session = await connect(options);
  const { client } = session;
  const sync =
    options.sync === undefined
      ? undefined
      : await (await import('./sync.ts')).planSync(session, path, options.sync, options);
  if (options.dryRun || options.diff) await preview(client, path, values, options);
  if (options.dryRun) return note('Dry run: nothing was changed.');

  const request = { binaryData: encodeValues(values), metadata, ifVersion: options.ifVersion };
  const written = await withProgress(`Writing ${path}`, () =>
    options.replace
      ? client.replaceSecret(path, request)
      : client.mergeSecret(path, { ...request, ifExists: options.mustExist }),
  );
  const what = some([...values.keys()]) || 'the metadata';
  reportWrite(options.output, written, `Stored ${what} in ${path} (${count(written.keys, 'key')})`);
  await sync?.(written);
}

function metadataFrom({ description, label }: WriteOptions): SecretMetadata | undefined {
  if (description === undefined && !label) return undefined;
  const labels = label?.map((spec): [string, string] => {
    const [name, value] = splitPair(spec);
    if (!name || value === undefined) throw new Failure('usage', '--label takes NAME=VALUE.');
    return [name, value];
  });
  return { description, labels: labels && Object.fromEntries(labels) };
}

async function preview(
  client: Client,
  path: string,
  values: ReadonlyMap<string, Uint8Array>,
  options: WriteOptions,
): Promise<void> {
  const stored = await readIfPresent(client, path);
  if (!stored && options.mustExist) {
    throw new Failure('notFound', `There is no secret at ${path}. Store it with kubectl hsm create.`);
  }
  if (options.ifVersion !== undefined && options.ifVersion !== stored?.version) {
    throw new Failure('conflict', `${path} does not have that version. kubectl hsm history shows its own.`);
  }
  const before = stored?.data ?? new Map<string, Uint8Array>();
  const diff = diffKeys(before, options.replace ? values : new Map([...before, ...values]));
  const text = hasChanges(diff) ? markedKeys(diff).map(printableLine).join('\n') : 'No value differs.';
  if (options.dryRun) show(options.output, { path, exists: Boolean(stored), ...diff }, () => say(text));
  else sayBeside(options.output, text);
}
