// The process behind `sandbox up`. It holds the sandbox, and takes the other commands over loopback HTTP.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { describeError } from '@hsm/runtime/log';
import { LOOPBACK } from '../ports.ts';
import { createToken, SoftToken } from '../tokens/soft-token.ts';
import { controlFile, lockFolder, writeShellEnvironment } from './sandbox-folder.ts';
import { type Sandbox, startSandbox } from './sandbox.ts';

export interface DaemonSettings {
  dir: string;
  nodes: number;
  /** Node 1's token is in its folder already. */
  hasFirstToken: boolean;
}

export type DaemonReport = { apiUrl: string } | { error: string };

const { dir, nodes, hasFirstToken } = JSON.parse(process.argv[2] ?? '') as DaemonSettings;
const report = (message: DaemonReport) => new Promise((sent) => process.send?.(message, sent));

async function obey(sandbox: Sandbox, [command, number]: string[]): Promise<unknown> {
  const node = () => {
    const found = sandbox.nodes[Number(number) - 1];
    if (!found) throw new Error(`There is no node ${number}: this sandbox has ${nodes}.`);
    return found;
  };
  switch (command) {
    case 'unplug':
      return node().unplug();
    case 'plug':
      return node().plug();
    case 'agent':
      return node().agent.restart();
    case 'operator':
      return sandbox.operators[0]?.process.restart();
    case 'apiserver':
      return sandbox.apiServer.restart();
    case 'down':
      return sandbox.stop();
    default:
      return undefined;
  }
}

// If `up` is interrupted, nothing may stay behind. Our own end takes every child with it.
const abandon = () => process.exit(1);
process.once('disconnect', abandon);
try {
  const options = { lockFolder: lockFolder(dir) };
  const token = async (folder: string, node: number) =>
    node === 1 && hasFirstToken ? new SoftToken(folder, options) : createToken(folder, options);
  const sandbox = await startSandbox({ dir, nodes, token });
  // An operator exits when it loses its Lease, as it does when the API server is slow to restart.
  for (const operator of sandbox.operators) operator.process.keepRunning();
  for (const { agent } of sandbox.nodes) agent.keepRunning();
  await writeShellEnvironment(dir, sandbox.kubeconfigPath);

  const key = randomUUID();
  const server = createServer((request, response) => {
    const [, givenKey, ...words] = (request.url ?? '').split('/');
    if (givenKey !== key) return void response.writeHead(404).end();
    obey(sandbox, words).then(
      () => response.end(() => words[0] === 'down' && process.exit()),
      (error: unknown) => response.writeHead(500).end(describeError(error)),
    );
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  const { port } = server.address() as AddressInfo;
  await writeFile(
    controlFile(dir),
    JSON.stringify({ url: `http://${LOOPBACK}:${port}/${key}`, pid: process.pid }),
  );
  process.once('SIGTERM', () => void sandbox.stop().then(() => process.exit()));
  process.off('disconnect', abandon);
  await report({ apiUrl: sandbox.operators[0]?.apiUrl ?? '' });
} catch (error) {
  await report({ error: describeError(error) });
  abandon();
}
