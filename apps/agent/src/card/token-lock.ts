import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { mkdir, open } from 'node:fs/promises';
import { resolve } from 'node:path';

export const DEFAULT_LOCK_FOLDER = '/tmp';
const HELD_ELSEWHERE = 75;
/** A process that shows its last argument in `ps` until its input closes, and that no signal to its group ends. */
const BEACON = ['-c', 'trap "" INT TERM; echo; read -r _'];

export class TokenBusyError extends Error {
  override readonly name = 'TokenBusyError';

  constructor(token: string) {
    super(`Token ${token} is held by a running agent or hsm-token on this machine. Stop that first`);
  }
}

export interface TokenLock extends AsyncDisposable {
  /** Throws if the same lock is held in a container, which has a lock folder of its own. */
  checkContainers(): void;
}

/**
 * Keeps our other processes on this machine off a token, until disposed of or until this process ends in any way.
 * A node cannot see into a pod's lock folder but does see its processes, so each holder also runs a beacon.
 */
export async function lockToken(
  folder: string,
  name: string,
  mode: 'exclusive' | 'shared' = 'exclusive',
): Promise<TokenLock> {
  // A folder, since in /tmp one user may not open another's file with O_CREAT.
  const path = resolve(folder, `hsm-token-${encodeURIComponent(name)}.lock`);
  await mkdir(path, { recursive: true });
  await using resources = new AsyncDisposableStack();
  const { fd } = resources.use(await open(path));
  // It locks the descriptor, which this process keeps.
  const flock = spawn('flock', ['--nonblock', `--${mode}`, `--conflict-exit-code=${HELD_ELSEWHERE}`, '3'], {
    stdio: ['ignore', 'ignore', 'ignore', fd],
  });
  const [status] = await once(flock, 'exit');
  if (status === HELD_ELSEWHERE) throw new TokenBusyError(name);
  if (status !== 0) throw new Error(`Could not lock ${path}`);

  const beacon = spawn('/bin/sh', [...BEACON, path], { env: {}, stdio: ['pipe', 'pipe', 'ignore'] });
  const ended = once(beacon, 'exit');
  await Promise.race([once(beacon.stdout, 'data'), ended]);
  resources.defer(async () => {
    beacon.stdin.destroy();
    await ended;
  });

  const commandLine = `${beacon.spawnargs.join('\0')}\0`;
  const isRival = (pid: string) => Number(pid) !== beacon.pid && commandLineOf(pid) === commandLine;
  const held = resources.move();
  return {
    checkContainers() {
      if (readdirSync('/proc').some(isRival)) throw new TokenBusyError(name);
    },
    [Symbol.asyncDispose]: () => held.disposeAsync(),
  };
}

function commandLineOf(pid: string): string | undefined {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8');
  } catch {
    // It has ended, or is not a process.
    return undefined;
  }
}
