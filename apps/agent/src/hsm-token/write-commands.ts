import { Mutation, Put } from '@hsm/protocol/secret';
import { checkPath } from '@hsm/terminal/check-path';
import { addValueOptions, collectValues, type ValueSources } from '@hsm/terminal/collect-values';
import { Failure } from '@hsm/terminal/failure';
import { say, some } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import { confirm, hasTerminal } from '@hsm/terminal/prompts';
import { show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import type { Store } from '../store/store.ts';
import { explainRefusal } from './explain.ts';
import { findSecret } from './held-secrets.ts';
import { openSession, run, type TokenOptions } from './session.ts';

export function addWriteCommands(program: Command): void {
  run(
    addValueOptions(program.command('put'))
      .summary('Store a secret')
      .description('Store a secret. If the path holds one, the keys given are set and its other keys stay.')
      .argument('<path>')
      .option('--replace', 'remove the keys that are not given'),
    put,
  );
  run(
    program
      .command('delete')
      .description('Delete a secret, or one of its keys')
      .argument('<path>')
      .option('--key <key>', 'delete only this key')
      .option('--force', 'do not ask first'),
    remove,
  );
  run(
    program.command('rollback').description('Bring back the previous version').argument('<path>'),
    rollback,
  );
}

export function toBuffers(values: ReadonlyMap<string, Uint8Array>): Map<string, Buffer> {
  return new Map([...values].map(([key, value]) => [key, Buffer.from(value)]));
}

async function put(
  options: TokenOptions & ValueSources & { replace?: boolean },
  path: string,
): Promise<void> {
  checkPath(path);
  const data = toBuffers(await collectValues(options));
  if (data.size === 0) {
    throw new Failure('usage', 'Give at least one value: see --from-file, --from-literal and --generate.');
  }
  await using session = await openSession(options);
  const change = { $case: 'put', value: Put.create({ data, merge: !options.replace }) } as const;
  await write(session.store, { path, change }, options, `Stored ${some([...data.keys()])} in ${path}.`);
}

async function remove(
  options: TokenOptions & { key?: string; force?: boolean },
  path: string,
): Promise<void> {
  const { key } = options;
  await using session = await openSession(options);
  const { data } = findSecret(session.store, path).current;
  const whole = key === undefined || (data.size === 1 && data.has(key));
  const what = whole ? path : `${key} from ${path}`;
  if (hasTerminal() && !options.force) {
    await confirm(`Delete ${what}?${whole ? ' It cannot be rolled back.' : ''}`, '--force');
  }
  const change: Mutation['change'] =
    key === undefined
      ? { $case: 'delete', value: {} }
      : { $case: 'put', value: Put.create({ merge: true, removeKeys: [key] }) };
  await write(session.store, { path, change }, options, `Deleted ${what}.`);
}

async function rollback(options: TokenOptions, path: string): Promise<void> {
  await using session = await openSession(options);
  findSecret(session.store, path);
  await write(
    session.store,
    { path, change: { $case: 'rollback', value: {} } },
    options,
    `Rolled back ${path}.`,
  );
}

async function write(
  store: Store,
  mutation: Pick<Mutation, 'path' | 'change'>,
  { output }: TokenOptions,
  done: string,
): Promise<void> {
  const { path } = mutation;
  const [result] = await withProgress(`Writing ${path}`, () => store.write([Mutation.create(mutation)]));
  if (result?.outcome?.$case === 'refused') throw explainRefusal(path, result.outcome.value);
  const changed = result?.outcome?.value.changed;
  show(output, { path, changed }, () => say(changed ? done : `${path} already holds that.`));
}
