import type { SecretDetails } from '@hsm/api/rest/secret-schemas';
import { decodeValues } from '@hsm/api/rest/values';
import { Failure } from '@hsm/terminal/failure';
import { count, fields, say, warn } from '@hsm/terminal/output';
import { printValue, valuesDocument } from '@hsm/terminal/print-value';
import { isStructured, show } from '@hsm/terminal/show';
import { type Command, Option } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, pathArgument } from './define-command.ts';

interface GetOptions extends CommonOptions {
  readonly key?: string;
  readonly raw?: boolean;
  readonly previous?: boolean;
  readonly fromToken?: string;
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
    .addOption(
      new Option('--from-token <serial>', "print values of this token's copy, even a stale one").conflicts(
        'previous',
      ),
    )
    .action(get);
}

async function get(path: string, options: GetOptions): Promise<void> {
  const { key, previous, fromToken: token, output } = options;
  const printsValues = key !== undefined || isStructured(output);
  if (options.raw && key === undefined) throw new Failure('usage', '--raw needs --key.');
  if ((previous || token) && !printsValues) {
    throw new Failure('usage', 'Say which values to print: add --key, -o json or -o yaml.');
  }

  using session = await connect(options);
  if (!printsValues) return describe(await session.client.describeSecret(path));
  const secret = await session.client.readSecret(path, { key, previous, token });
  const values = decodeValues(secret.data);
  if (key === undefined) return show(output, { ...secret, ...valuesDocument(values) }, () => {});
  const value = values.get(key);
  if (!value) throw new Failure('notFound', `${path} has no key ${key}.`);
  printValue(key, value, options);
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
  if (secret.conflict) warn('tokens were changed apart. See kubectl hsm mirror status.');
  if (secret.problem) throw new Failure('unavailable', secret.problem);
}
