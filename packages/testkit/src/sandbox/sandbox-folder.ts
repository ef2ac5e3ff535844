import { hash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { builtPrograms } from '../repository.ts';

/** Holds the daemon's address while it runs, and stays to mark the folder as a sandbox's. */
export const controlFile = (dir: string) => join(dir, 'sandbox.json');

export const lockFolder = (dir: string) => join(dir, 'locks');

const OUR_ENTRIES = /^(env|bin|locks|logs|audit\.log|control-plane|node-\d+)$/;

/** Keeps out a second `up` or `down`, by a socket in Linux's abstract namespace: the kernel frees it when we die. */
export async function reserveFolder(dir: string): Promise<AsyncDisposable> {
  const lock = createServer().listen(`\0hsm-sandbox-${hash('sha256', dir)}`);
  await once(lock, 'listening').catch((error: unknown) => {
    throw new Error(`The sandbox in ${dir} is starting or stopping. Try again when it has.`, {
      cause: error,
    });
  });
  return lock;
}

/** Clears what an earlier sandbox left, and nothing else. */
export async function claimFolder(dir: string): Promise<void> {
  await mkdir(dir, { recursive: true });
  const entries = (await readdir(dir)).filter((name) => OUR_ENTRIES.test(name));
  if (entries.length > 0 && !existsSync(controlFile(dir))) {
    throw new Error(
      `${dir} is not a sandbox's folder, and already holds ${entries.join(', ')}. Choose another --dir.`,
    );
  }
  for (const name of entries) await rm(join(dir, name), { recursive: true });
  await writeFile(controlFile(dir), '{}', { mode: 0o600 });
  await mkdir(join(dir, 'logs'));
}

const quote = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;

/** Writes `env`, for a shell to source, and the commands that it puts on the PATH. */
export async function writeShellEnvironment(dir: string, kubeconfig: string): Promise<void> {
  const bin = join(dir, 'bin');
  await mkdir(bin);
  for (const name of ['kubectl-hsm', 'hsm-token'] as const) {
    const script = `#!/bin/sh\nexec ${quote(process.execPath)} ${quote(builtPrograms[name])} "$@"\n`;
    await writeFile(join(bin, name), script, { mode: 0o755 });
  }
  const lines = [
    `export KUBECONFIG=${quote(kubeconfig)}`,
    `export HSM_LOCK_DIR=${quote(lockFolder(dir))}`,
    `export PATH=${quote(`${bin}:${dirname(process.execPath)}`)}:"$PATH"`,
  ];
  await writeFile(join(dir, 'env'), `${lines.join('\n')}\n`);
}
