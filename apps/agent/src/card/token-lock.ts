import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, open } from 'node:fs/promises';
import { join } from 'node:path';

export const DEFAULT_LOCK_FOLDER = '/tmp';
const HELD_ELSEWHERE = 75;

export class TokenBusyError extends Error {
  override readonly name = 'TokenBusyError';
}

/**
 * Keeps our other processes on this machine off a token, and returns how to let go.
 * `flock` locks a descriptor that this process keeps, so the kernel lets go however the process ends.
 */
export async function lockToken(
  folder: string,
  name: string,
  mode: 'exclusive' | 'shared' = 'exclusive',
): Promise<() => Promise<void>> {
  // A folder, since in /tmp one user may not open another's file with O_CREAT.
  const path = join(folder, `hsm-token-${encodeURIComponent(name)}.lock`);
  await mkdir(path, { recursive: true });
  const lock = await open(path);
  try {
    const flock = spawn('flock', ['--nonblock', `--${mode}`, `--conflict-exit-code=${HELD_ELSEWHERE}`, '3'], {
      stdio: ['ignore', 'ignore', 'ignore', lock.fd],
    });
    const [status] = await once(flock, 'exit');
    if (status === HELD_ELSEWHERE) {
      throw new TokenBusyError(
        `Token ${name} is held by a running agent or hsm-token on this machine. Stop that first`,
      );
    }
    if (status !== 0) throw new Error(`Could not lock ${path}`);
  } catch (error) {
    await lock.close();
    throw error;
  }
  return () => lock.close();
}
