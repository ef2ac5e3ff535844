import { Failure } from '@hsm/terminal/failure';
import { fields, note, say, some, table, warn } from '@hsm/terminal/output';
import { printValue, valuesDocument } from '@hsm/terminal/print-value';
import { show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import { findSecret, incompleteness, liveSecrets, metadataDocument, writtenAt } from './held-secrets.ts';
import { openSession, run, type TokenOptions } from './session.ts';

interface GetOptions extends TokenOptions {
  readonly key?: string;
  readonly raw?: boolean;
  readonly previous?: boolean;
}

export function addReadCommands(program: Command): void {
  run(
    program
      .command('list')
      .description('List the secrets and their keys')
      .option('--prefix <prefix>', 'only paths that start with this'),
    list,
  );
  run(
    program
      .command('get')
      .summary('Describe a secret, or print its values')
      .description('Describe a secret. Values are printed only with --key, -o json or -o yaml.')
      .argument('<path>')
      .option('--key <key>', 'print this value and a newline')
      .option('--raw', 'with --key: print the exact bytes')
      .option('--previous', 'the version before the current one'),
    get,
  );
}

async function list(options: TokenOptions & { prefix?: string }): Promise<void> {
  await using session = await openSession(options);
  const secrets = liveSecrets(session.store, options.prefix).map(([path, { current, plain, fault }]) => ({
    path,
    layout: plain ? 'plain' : 'sealed',
    written: writtenAt(current),
    keys: [...current.data.keys()].toSorted(),
    fault,
  }));
  show(options.output, { secrets }, () => {
    if (secrets.length === 0) return note('No secrets were found.');
    const rows = secrets.map(({ path, layout, written, keys, fault }) => [
      path,
      layout,
      written,
      fault ? '(unreadable)' : some(keys),
    ]);
    say(table([['PATH', 'LAYOUT', 'WRITTEN', 'KEYS'], ...rows]));
  });
  const doubt = incompleteness(session.store);
  if (doubt) warn(doubt);
}

async function get(options: GetOptions, path: string): Promise<void> {
  const { key } = options;
  if (options.raw && key === undefined) throw new Failure('usage', '--raw needs --key.');
  await using session = await openSession(options);
  const { current, previous, plain, fault } = findSecret(session.store, path);
  if (fault && !options.previous) throw new Failure('failed', `${path} cannot be read: ${fault}.`);
  const entry = options.previous ? previous : current;
  if (!entry) throw new Failure('notFound', `The token holds no previous version of ${path}.`);

  const keys = [...entry.data.keys()].toSorted();
  if (key !== undefined) {
    const value = entry.data.get(key);
    if (!value) throw new Failure('notFound', `${path} has no key ${key}. It has ${some(keys)}.`);
    return printValue(key, value, options);
  }
  const metadata = metadataDocument(entry);
  const written = writtenAt(entry);
  show(options.output, { path, written, metadata, ...valuesDocument(entry.data) }, () =>
    say(
      fields({
        Path: path,
        Description: metadata.description,
        Labels: Object.entries(metadata.labels)
          .map((label) => label.join('='))
          .join(', '),
        Keys: keys.join(', '),
        Layout: plain ? 'plain' : 'sealed',
        Written: written,
      }),
    ),
  );
}
