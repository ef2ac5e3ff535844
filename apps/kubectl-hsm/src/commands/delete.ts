import type { Client } from '@hsm/api/rest/client';
import { Failure } from '@hsm/terminal/failure';
import { count, note, some } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import { ask } from '@hsm/terminal/prompts';
import type { Command } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, pathArgument } from './define-command.ts';
import { reportWrite } from './report-write.ts';

interface DeleteOptions extends CommonOptions {
  readonly key?: string;
  readonly force?: boolean;
}

export function addDeleteCommand(program: Command): void {
  defineCommand(program, {
    name: 'delete',
    summary: 'Delete a secret, or one of its keys',
    details: 'A deleted secret cannot be rolled back: only a backup brings it back.',
    examples: ['delete orders/db', 'delete orders/db --key old-password --force'],
  })
    .addArgument(pathArgument())
    .option('--key <key>', 'delete only this key')
    .option('--force', 'do not ask first')
    .action(remove);
}

async function remove(path: string, options: DeleteOptions): Promise<void> {
  using session = await connect(options);
  const { client } = session;
  const { key } = options;
  const ifVersion = options.force ? undefined : await confirmedVersion(client, path, key);
  const written = await withProgress(`Deleting from ${path}`, () =>
    key === undefined
      ? client.deleteSecret(path, { ifVersion })
      : client.mergeSecret(path, { removeKeys: [key], ifExists: true, ifVersion }),
  );
  reportWrite(options.output, written, written.keys > 0 ? `Deleted ${key} from ${path}` : `Deleted ${path}`);
}

/** Shows what would go, and gives the version that the user agreed to. */
async function confirmedVersion(client: Client, path: string, key: string | undefined) {
  const { keys, version, usedBy, usedByOthers } = await client.describeSecret(path);
  if (key !== undefined && !keys.includes(key)) {
    throw new Failure('notFound', `${path} has no key ${key}. It has ${some(keys)}.`);
  }
  if (key !== undefined && keys.length > 1) note(`This deletes the key ${key} from ${path}.`);
  else note(`This deletes ${path} (${some(keys)}) from every token. It cannot be rolled back.`);
  const users = usedBy.map(({ namespace, name }) => (namespace ? `${namespace}/${name}` : name));
  const total = users.length + usedByOthers;
  if (total > 0) note(`It is used by ${count(total, 'resource')}${users.length ? `: ${some(users)}` : ''}.`);

  const answer = await ask('Type the path to confirm: ', 'Add --force to delete without asking.');
  if (answer.trim() !== path) throw new Failure('failed', 'That is not the path. Nothing was deleted.');
  return version;
}
