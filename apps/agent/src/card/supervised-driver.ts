import { fork, type ChildProcess } from 'node:child_process';
import { extname, join } from 'node:path';
import { CardError } from './card.ts';
import type { Driver } from './driver.ts';
import { SerialQueue } from './serial-queue.ts';
import type { DriverReply } from './token-process.ts';

// Source beside source, or bundle beside bundle.
const TOKEN_PROCESS = join(import.meta.dirname, `token-process${extname(import.meta.filename)}`);
export const DEFAULT_DEADLINE_MS = 30_000;
/** A probe is one card command, and its failure starts a failover. Connecting reads a descriptor for every object. */
const DEADLINE_SHARES: Partial<Record<keyof Driver, number>> = {
  probe: 0.1,
  listTokens: 2,
  generateKey: 2,
  initToken: 2,
};

/** A call has stalled once it is this share of the deadline later than twice its usual time. */
const PATIENCE_SHARE = 0.1;
/** How much of a slow call's time each quicker one leaves in the usual time. */
const USUAL_DECAY = 0.9;

export interface DriverOptions {
  /** The path of the PKCS#11 library. */
  readonly module: string;
  /** Added to the token process's environment. */
  readonly env?: Readonly<Record<string, string>>;
  /** How long one call may take before its process is killed. */
  readonly deadlineMs?: number;
  /** May throw, to keep a call from being made. */
  readonly beforeCall?: () => void;
  /** Told when `stalled` changes. */
  readonly onStall?: () => void;
  /** Told of each finished call, with its error code if it failed. */
  readonly onCall?: (method: string, seconds: number, code?: string) => void;
}

/** Gives the way to cancel. If this process was the one held up, a waiting reply is read before `act` runs. */
function whenOverdue(delayMs: number, act: () => void): () => void {
  let immediate: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => (immediate = setImmediate(act)), delayMs);
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}

/** Runs `Driver` calls one at a time in a child process. The call after a hang or crash starts a new one. */
export class SupervisedDriver {
  readonly options: DriverOptions;
  readonly #queue = new SerialQueue();
  /** A card makes a key only once, and takes seconds over it. */
  readonly #usualMs = new Map<keyof Driver, number>([['generateKey', 5000]]);
  #child: ChildProcess | undefined;
  #stalled = false;

  constructor(options: DriverOptions) {
    this.options = options;
  }

  /** From when a call is overdue until one succeeds. Killing it can damage the token, so that waits much longer. */
  get stalled(): boolean {
    return this.#stalled;
  }

  call<Method extends keyof Driver>(
    method: Method,
    ...parameters: Parameters<Driver[Method]>
  ): Promise<ReturnType<Driver[Method]>> {
    return this.#queue.run(async () => {
      const child = this.#child?.connected ? this.#child : await this.#start();
      this.options.beforeCall?.();
      return (await this.#send(child, method, parameters)) as ReturnType<Driver[Method]>;
    });
  }

  /** Lets queued calls finish, since a kill inside one can damage the token, then ends the process. */
  close(): Promise<void> {
    return this.#queue.run(async () => {
      const child = this.#child;
      if (!child?.connected) return;
      await this.#send(child, 'finalize', []).catch(() => {});
      this.#kill(child);
    });
  }

  async #start(): Promise<ChildProcess> {
    const child = fork(TOKEN_PROCESS, {
      env: { ...process.env, ...this.options.env },
      execArgv: ['--max-semi-space-size=1', '--v8-pool-size=1'],
      serialization: 'advanced',
      // A module's own debug output can hold PINs and values.
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    // A failure to start or to send shows as the end of the channel.
    child.on('error', () => {});
    try {
      await this.#send(child, 'load', [this.options.module], DEFAULT_DEADLINE_MS);
    } catch (error) {
      this.#kill(child);
      throw error;
    }
    return (this.#child = child);
  }

  async #send(
    child: ChildProcess,
    method: keyof Driver,
    parameters: unknown[],
    deadlineMs = this.#deadlineMs * (DEADLINE_SHARES[method] ?? 1),
  ): Promise<unknown> {
    const started = performance.now();
    const { promise, resolve } = Promise.withResolvers<DriverReply>();
    const onCrash = () => resolve({ code: 'MODULE_CRASHED' });
    const usualMs = this.#usualMs.get(method) ?? 0;
    const cancels = [
      whenOverdue(deadlineMs, () => resolve({ code: 'MODULE_HUNG' })),
      whenOverdue(PATIENCE_SHARE * this.#deadlineMs + 2 * usualMs, () => this.#setStalled(true)),
    ];
    child.once('message', resolve).once('disconnect', onCrash).send({ method, parameters });
    const reply = await promise;
    const tookMs = performance.now() - started;
    for (const cancel of cancels) cancel();
    child.off('message', resolve).off('disconnect', onCrash);
    if ('code' in reply && reply.code === 'MODULE_HUNG') this.#kill(child);
    this.options.onCall?.(method, tookMs / 1000, 'code' in reply ? reply.code : undefined);
    if ('code' in reply) throw new CardError(method, reply.code);
    this.#usualMs.set(method, Math.max(tookMs, USUAL_DECAY * usualMs));
    this.#setStalled(false);
    return reply.result;
  }

  get #deadlineMs(): number {
    return this.options.deadlineMs ?? DEFAULT_DEADLINE_MS;
  }

  #setStalled(stalled: boolean): void {
    if (stalled === this.#stalled) return;
    this.#stalled = stalled;
    this.options.onStall?.();
  }

  #kill(child: ChildProcess): void {
    child.kill('SIGKILL');
    this.#child = undefined;
  }
}
