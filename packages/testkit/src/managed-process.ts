import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, closeSync, openSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { eventually } from './eventually.ts';

export interface ProcessSpec {
  command: string;
  args?: readonly string[];
  /** Added to this process's environment. Read at each start, so a test may change it between runs. */
  env?: NodeJS.ProcessEnv;
  logFile: string;
  /** Throws or returns `false` until the program can be used. */
  probe: () => unknown;
  startTimeoutMs?: number;
  /** Told when it becomes usable and when it ends. `start`, `stop` and `kill` wait for it. */
  report?: (isUp: boolean) => Promise<void>;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

const STOP_GRACE_MS = 30_000;
const LEFTOVER_GRACE_MS = 5_000;

/** A background program that can be stopped and started again, and that never outlives this process. */
export class ManagedProcess {
  readonly env: NodeJS.ProcessEnv;
  readonly #spec: ProcessSpec;
  #child: ChildProcess | undefined;
  #exit: Promise<Exit> = Promise.resolve({ code: null, signal: null });

  constructor(spec: ProcessSpec) {
    this.#spec = spec;
    this.env = { ...spec.env };
  }

  /** Undefined while it is not running. */
  get pid(): number | undefined {
    return this.#child?.pid;
  }

  /** Everything that it has printed, over all its runs. */
  logs(): string {
    return readFileSync(this.#spec.logFile, 'utf8');
  }

  /** Starts it unless it is running, and waits until it can be used. */
  async start(): Promise<void> {
    if (!this.#child) await this.#exit;
    if (!this.#child) this.#spawn();
    const ended = new AbortController();
    void this.#exit.then(({ code, signal }) => ended.abort(new Error(`It ended with ${signal ?? code}`)));
    try {
      await eventually(this.#spec.probe, {
        timeoutMs: this.#spec.startTimeoutMs ?? 150_000,
        signal: ended.signal,
      });
    } catch (error) {
      const name = basename(this.#spec.logFile, '.log');
      throw new Error(`${name} did not start. Its log ends:\n${this.logs().slice(-3000)}`, { cause: error });
    }
    await this.#spec.report?.(true);
  }

  /** Sends SIGTERM, and SIGKILL after a pod's usual grace period. */
  async stop(): Promise<Exit> {
    const overdue = setTimeout(() => this.signal('SIGKILL'), STOP_GRACE_MS);
    this.signal('SIGTERM');
    return this.#exit.finally(() => clearTimeout(overdue));
  }

  kill(): Promise<Exit> {
    this.signal('SIGKILL');
    return this.#exit;
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  /** For example SIGSTOP and SIGCONT, to freeze it. */
  signal(signal: NodeJS.Signals): void {
    this.#child?.kill(signal);
  }

  /** Settles when the current run has ended, its children included. */
  exited(): Promise<Exit> {
    return this.#exit;
  }

  #spawn(): void {
    const { command, args = [], logFile } = this.#spec;
    const log = openSync(logFile, 'a');
    const child = spawn(command, args, {
      detached: true,
      env: { ...process.env, ...this.env },
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    this.#child = child;
    const endGroup = child.pid === undefined ? undefined : guardGroup(child.pid);
    this.#exit = once(child, 'exit')
      .catch((error: Error) => appendFileSync(logFile, `${error.message}\n`))
      .then(async () => {
        this.#child = undefined;
        await Promise.all([endGroup?.(), this.#spec.report?.(false)]);
        return { code: child.exitCode, signal: child.signalCode };
      });
  }
}

/** Kills a process group when a pipe from this process closes, which happens however this process dies. */
function guardGroup(group: number): () => Promise<void> {
  const guard = spawn('sh', ['-c', 'read -r _; kill -s KILL -- "-$0"', String(group)], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const guardEnded = once(guard, 'exit');
  return async () => {
    // Children get time to leave by themselves: SIGKILL inside a call can destroy a SoftHSM token.
    await eventually(() => !hasMembers(group), { timeoutMs: LEFTOVER_GRACE_MS }).catch(() => {});
    guard.stdin.end();
    await guardEnded;
  };
}

function hasMembers(group: number): boolean {
  try {
    return process.kill(-group, 0);
  } catch {
    return false;
  }
}
