import { checkedKey } from '@hsm/terminal/collect-values';
import { Failure } from '@hsm/terminal/failure';
import { some } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import type { Command } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, pathArgument } from './define-command.ts';
import { reportWrite } from './report-write.ts';

export function addRenameKeyCommand(program: Command): void {
  defineCommand(program, { name: 'rename-key', summary: 'Give a key of a secret another name' })
    .addArgument(pathArgument())
    .argument('<old>', 'the name that it has')
    .argument('<new>', 'a name that the secret does not use yet')
    .action(renameKey);
}

async function renameKey(path: string, from: string, to: string, options: CommonOptions): Promise<void> {
  checkedKey(to, 'The new name');
  using session = await connect(options);
  const secret = await session.client.readSecret(path);
  const values = new Map(Object.entries(secret.data));
  const value = values.get(from);
  if (value === undefined) {
    throw new Failure('notFound', `${path} has no key ${from}. It has ${some([...values.keys()])}.`);
  }
  if (values.has(to)) {
    throw new Failure(
      'conflict',
      `${path} already has a key ${to}. Delete it first, or choose another name.`,
    );
  }
  const change = { binaryData: { [to]: value }, removeKeys: [from], ifVersion: secret.version };
  const written = await withProgress(`Writing ${path}`, () => session.client.mergeSecret(path, change));
  reportWrite(options.output, written, `Renamed ${from} to ${to} in ${path}`);
}
