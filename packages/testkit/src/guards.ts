// Clean-ups that happen however this process ends, even by SIGKILL.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eventually } from './eventually.ts';

const LEFTOVER_GRACE_MS = 5_000;

/** Kills a process group when the returned function is called, or when this process dies. */
export function guardGroup(group: number): () => Promise<void> {
  const killGroup = guard('read -r _; kill -s KILL -- "-$0"', String(group));
  return async () => {
    // Children get time to leave by themselves: SIGKILL inside a call can destroy a SoftHSM token.
    await eventually(() => !hasLiveMembers(group), { timeoutMs: LEFTOVER_GRACE_MS }).catch(() => {});
    await killGroup();
  };
}

/** A temporary folder that is removed on disposal, or when this process dies. */
export async function guardedFolder(): Promise<{ path: string } & AsyncDisposable> {
  const path = await mkdtemp(join(tmpdir(), 'hsm-'));
  // After a death, the programs that write in it are still being killed.
  return { path, [Symbol.asyncDispose]: guard('read -r _ || sleep 1; rm -rf -- "$0"', path) };
}

/** Starts a script whose `read` gets a line from the returned function, or fails when our end of the pipe closes. */
function guard(script: string, argument: string): () => Promise<void> {
  const shell = spawn('sh', ['-c', script, argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const ended = once(shell, 'exit');
  return async () => {
    shell.stdin.on('error', () => {}).end('\n');
    await ended;
  };
}

/** Signal 0 would count zombies too, and a container's first process may take seconds to reap them, or never. */
function hasLiveMembers(group: number): boolean {
  return readdirSync('/proc').some((pid) => {
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
      const [state, , itsGroup] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      return Number(itsGroup) === group && state !== 'Z';
    } catch {
      return false;
    }
  });
}
