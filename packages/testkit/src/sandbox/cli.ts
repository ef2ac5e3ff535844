import { fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { guardedFolder } from '../guards.ts';
import { repositoryRoot } from '../repository.ts';
import { createToken, TOKEN_PIN } from '../tokens/soft-token.ts';
import type { DaemonReport, DaemonSettings } from './daemon.ts';
import { claimFolder, controlFile, reserveFolder } from './sandbox-folder.ts';

const MAX_NODES = 16;

// npm runs scripts in the package's folder, and keeps the user's in INIT_CWD.
const userPath = (path: string) => resolve(process.env.INIT_CWD ?? '.', path);

function nodeNumber(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_NODES) return Number(text);
  throw new InvalidArgumentError(`Expected a whole number from 1 to ${MAX_NODES}.`);
}

/** Resolves with whether a sandbox was running there to take the command. */
async function send(dir: string, ...words: (string | number)[]): Promise<boolean> {
  const reply = await readFile(controlFile(dir), 'utf8')
    .then((text) =>
      fetch([(JSON.parse(text) as { url?: string }).url, ...words].join('/'), { method: 'POST' }),
    )
    .catch(() => undefined);
  if (reply?.status === 500) throw new Error(await reply.text());
  return reply?.ok ?? false;
}

async function command(dir: string, ...words: (string | number)[]): Promise<void> {
  if (await send(dir, ...words)) return;
  throw new Error(`No sandbox is running in ${dir}. Start one with: npm run sandbox -- up`);
}

async function up({ dir, nodes, tokenFrom }: { dir: string; nodes: number; tokenFrom?: string }) {
  await using _reserved = await reserveFolder(dir);
  if (await send(dir, 'ping'))
    throw new Error(`A sandbox is already running in ${dir}. Stop it with "down".`);
  await (tokenFrom ? claimFolderWithToken(dir, tokenFrom) : claimFolder(dir));

  const log = openSync(join(dir, 'logs/sandbox.log'), 'a');
  const settings: DaemonSettings = { dir, nodes, hasFirstToken: Boolean(tokenFrom) };
  const daemon = fork(join(import.meta.dirname, 'daemon.ts'), [JSON.stringify(settings)], {
    detached: true,
    stdio: ['ignore', log, log, 'ipc'],
  });
  const [report] = (await Promise.race([
    once(daemon, 'message'),
    once(daemon, 'exit').then(() => [{ error: `The sandbox did not start. See ${join(dir, 'logs')}.` }]),
  ])) as [DaemonReport];
  if ('error' in report) throw new Error(report.error);
  daemon.disconnect();
  daemon.unref();
  console.log(
    `The sandbox is ready, with its REST API at ${report.apiUrl}. To use it:\n\n  . ${join(dir, 'env')}`,
  );
}

/** The token may be in the folder that is about to be cleared, so it is back in place before anything can fail. */
async function claimFolderWithToken(dir: string, tokenFrom: string): Promise<void> {
  await using staging = await guardedFolder();
  const copy = await createToken(staging.path, { from: await findToken(tokenFrom) });
  await copy.readObjects().catch(() => {
    throw new Error(`The token in ${tokenFrom} does not open with the sandbox's PIN, ${TOKEN_PIN}.`);
  });
  await claimFolder(dir);
  await createToken(join(dir, 'node-1'), { from: await findToken(staging.path) });
}

/** The folder of the one SoftHSM token at or under `folder`. */
async function findToken(folder: string): Promise<string> {
  if (!existsSync(folder)) throw new Error(`There is no folder ${folder} to copy a token from.`);
  const files = await readdir(folder, { recursive: true, withFileTypes: true });
  const [token, ...others] = files.filter(({ name }) => name === 'token.object');
  if (token && others.length === 0) return token.parentPath;
  throw new Error(
    `${folder} must hold one SoftHSM token (a folder with a token.object), and holds ${token ? 'several' : 'none'}.`,
  );
}

const program = new Command('npm run sandbox --').description(
  'Runs the operator, agents, SoftHSM tokens and a Kubernetes control plane on this machine.',
);
const subcommand = (name: string, description: string) =>
  program
    .command(name)
    .description(description)
    .option('--dir <dir>', "the sandbox's folder", userPath, join(repositoryRoot, '.sandbox'));
type Located = { dir: string };

subcommand('up', 'start a fresh sandbox, and return when it is ready')
  .option('--nodes <n>', 'how many nodes, each with a token', nodeNumber, 1)
  .option('--token-from <folder>', 'copy this SoftHSM token to node 1', userPath)
  .action(up);
for (const [name, description] of Object.entries({
  unplug: "pull out a node's token",
  plug: 'put it back',
})) {
  subcommand(name, description)
    .argument('<node>', 'counted from 1', nodeNumber)
    .action((node: number, { dir }: Located) => command(dir, name, node));
}
subcommand('restart', 'restart a process, and return when it is ready')
  .addArgument(new Argument('<process>').choices(['operator', 'apiserver', 'agent']))
  .argument('[node]', "the agent's node, by default 1", nodeNumber)
  .action((target: string, node: number | undefined, { dir }: Located) => {
    if (node && target !== 'agent') throw new Error(`Only an agent has a node. Use: restart ${target}`);
    return command(dir, target, node ?? 1);
  });
subcommand('down', 'stop every process, and keep the logs and tokens').action(async ({ dir }: Located) => {
  await using _reserved = await reserveFolder(dir);
  console.log((await send(dir, 'down')) ? 'The sandbox has stopped.' : `No sandbox is running in ${dir}.`);
});

await program.parseAsync().catch((error: Error) => program.error(error.message));
