import type { SecretDetails, SecretValues } from '@hsm/api/rest/secret-schemas';
import { decodeValues, encodeValues } from '@hsm/api/rest/values';
import { type Command, Option } from 'commander';
import { connect } from '../connection/session.ts';
import { Failure } from '../failure.ts';
import { count, fields, say, shellWord, warn } from '../terminal/output.ts';
import { exactText, printable } from '../terminal/printable.ts';
import { isStructured, show } from '../terminal/show.ts';
import { type CommonOptions, defineCommand, pathArgument } from './define-command.ts';

interface GetOptions extends CommonOptions {
  readonly key?: string;
  readonly raw?: boolean;
  readonly previous?: boolean;
}

export function addGetCommand(program: Command): void {
  defineCommand(program, {
    name: 'get',
    summary: 'Describe a secret, or print its values',
    details: 'Values are printed only with --key, -o json or -o yaml.',
    examples: ['get orders/db', 'get orders/db --key password', 'get orders/jks --key store --raw > a.jks'],
  })
    .addArgument(pathArgument())
    .option('--key <key>', 'print this value and a newline')
    .addOption(new Option('--raw', 'with --key: print the exact bytes').conflicts('output'))
    .option('--previous', 'print values of the version before the current one')
    .action(get);
}

async function get(path: string, options: GetOptions): Promise<void> {
  const { key, previous, output } = options;
  const printsValues = key !== undefined || isStructured(output);
  if (options.raw && key === undefined) throw new Failure('usage', '--raw needs --key.');
  if (previous && !printsValues) throw new Failure('usage', '--previous needs --key, -o json or -o yaml.');

  using session = await connect(options);
  if (!printsValues) return describe(await session.client.describeSecret(path));
  const secret = await session.client.readSecret(path, { key, previous });
  if (key === undefined) return show(output, decoded(secret), () => {});
  const value = decodeValues(secret.data).get(key);
  if (!value) throw new Failure('notFound', `${path} has no key ${key}.`);
  printValue(key, value, options);
}

function printValue(key: string, value: Uint8Array, { raw, output }: GetOptions): void {
  const text = exactText(value);
  const saveIt = `Save it with --key ${shellWord(key)} --raw > FILE.`;
  if (isStructured(output)) {
    if (text === undefined) throw new Failure('usage', `That value is not text. ${saveIt}`);
    return show(output, { [key]: text }, () => {});
  }
  const lines = text?.replaceAll('\r\n', '\n');
  if (process.stdout.isTTY && (lines === undefined || printable(lines) !== lines)) {
    throw new Failure('usage', `That value holds bytes that a terminal would act on. ${saveIt}`);
  }
  process.stdout.write(raw ? value : Buffer.concat([value, Buffer.from('\n')]));
}

/** Text under `data`, and what is not text, in base64, under `binaryData`. */
function decoded(secret: SecretValues) {
  const texts = new Map<string, string>();
  const binary = new Map<string, Uint8Array>();
  for (const [key, value] of decodeValues(secret.data)) {
    const text = exactText(value);
    if (text === undefined) binary.set(key, value);
    else texts.set(key, text);
  }
  return {
    ...secret,
    data: Object.fromEntries(texts),
    binaryData: binary.size ? encodeValues(binary) : undefined,
  };
}

function describe(secret: SecretDetails): void {
  const users = secret.usedBy.map(
    ({ kind, namespace, name, ready, reason }) =>
      `${kind} ${namespace ? `${namespace}/` : ''}${name}${ready ? '' : ` (${reason})`}`,
  );
  if (secret.usedByOthers > 0) users.push(`${count(secret.usedByOthers, 'resource')} that you cannot see`);
  say(
    fields({
      Path: secret.path,
      Description: secret.metadata.description,
      Labels: Object.entries(secret.metadata.labels ?? {})
        .map((label) => label.join('='))
        .join(', '),
      Keys: secret.keys.join(', '),
      Version: secret.version,
      Written: secret.time,
      Device: secret.device,
      Tokens: secret.copies.map(({ token, state }) => `${token} (${state})`).join(', '),
      'Used by': users.join(', ') || 'nothing',
    }),
  );
  if (secret.problem) warn(secret.problem);
  if (secret.conflict) warn('tokens were changed apart. See kubectl hsm mirror status.');
}
