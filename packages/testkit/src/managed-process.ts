import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, closeSync, openSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { eventually } from './eventually.ts';
import { guardGroup } from './guards.ts';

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
  report?: () => Promise<void>;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

const STOP_GRACE_MS = 30_000;
const RESTART_PAUSE_MS = 1000;

/** A background program that can be stopped and started again, and that never outlives this process. */
export class ManagedProcess {
  readonly env: NodeJS.ProcessEnv;
  readonly #spec: ProcessSpec;
  #child: ChildProcess | undefined;
  #exit: Promise<Exit> = Promise.resolve({ code: null, signal: null });
  #isWanted = false;
  #restartsItself = false;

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
    const name = basename(this.#spec.logFile, '.log');
    this.#isWanted = true;
    if (!this.#child) await this.#exit;
    if (!this.#isWanted) throw new Error(`${name} was stopped before it could start`);
    if (!this.#child) this.#spawn();
    const ended = new AbortController();
    void this.#exit.then(({ code, signal }) => ended.abort(new Error(`It ended with ${signal ?? code}`)));
    try {
      await eventually(this.#spec.probe, {
        timeoutMs: this.#spec.startTimeoutMs ?? 150_000,
        signal: ended.signal,
      });
    } catch (error) {
      throw new Error(`${name} did not start. Its log ends:\n${this.logs().slice(-3000)}`, { cause: error });
    }
    await this.#spec.report?.();
  }

  /** From now on, an end that `stop` or `kill` did not ask for is followed by a new start, as in a pod. */
  keepRunning(): void {
    this.#restartsItself = true;
  }

  /** Sends SIGTERM, and SIGKILL after a pod's usual grace period. */
  async stop(): Promise<Exit> {
    this.#isWanted = false;
    const overdue = setTimeout(() => this.signal('SIGKILL'), STOP_GRACE_MS);
    this.signal('SIGTERM');
    return this.#exit.finally(() => clearTimeout(overdue));
  }

  kill(): Promise<Exit> {
    this.#isWanted = false;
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
        await Promise.all([endGroup?.(), this.#spec.report?.()]);
        if (this.#restartsItself) this.#restartSoon();
        return { code: child.exitCode, signal: child.signalCode };
      });
  }

  #restartSoon(): void {
    setTimeout(() => {
      // A failed start is in the log, and its end leads here again.
      if (this.#isWanted) this.start().catch(() => {});
    }, RESTART_PAUSE_MS).unref();
  }
}
