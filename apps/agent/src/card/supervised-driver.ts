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

export interface DriverOptions {
  /** The path of the PKCS#11 library. */
  readonly module: string;
  /** Added to the token process's environment. */
  readonly env?: Readonly<Record<string, string>>;
  /** How long one call may take before its process is killed. */
  readonly deadlineMs?: number;
  /** May throw, to keep a call from being made. */
  readonly beforeCall?: () => void;
  /** Told of each finished call, with its error code if it failed. */
  readonly onCall?: (method: string, seconds: number, code?: string) => void;
}

/** Runs `Driver` calls one at a time in a child process. The call after a hang or crash starts a new one. */
export class SupervisedDriver {
  readonly options: DriverOptions;
  readonly #queue = new SerialQueue();
  #child: ChildProcess | undefined;

  constructor(options: DriverOptions) {
    this.options = options;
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
    deadlineMs = (this.options.deadlineMs ?? DEFAULT_DEADLINE_MS) * (DEADLINE_SHARES[method] ?? 1),
  ): Promise<unknown> {
    const started = performance.now();
    const { promise, resolve } = Promise.withResolvers<DriverReply>();
    const onCrash = () => resolve({ code: 'MODULE_CRASHED' });
    // If this process was the one held up, the reply is waiting and is read before the immediate runs.
    const timer = setTimeout(() => setImmediate(resolve, { code: 'MODULE_HUNG' }), deadlineMs);
    child.once('message', resolve).once('disconnect', onCrash).send({ method, parameters });
    const reply = await promise;
    clearTimeout(timer);
    child.off('message', resolve).off('disconnect', onCrash);
    if ('code' in reply && reply.code === 'MODULE_HUNG') this.#kill(child);
    this.options.onCall?.(
      method,
      (performance.now() - started) / 1000,
      'code' in reply ? reply.code : undefined,
    );
    if ('code' in reply) throw new CardError(method, reply.code);
    return reply.result;
  }

  #kill(child: ChildProcess): void {
    child.kill('SIGKILL');
    this.#child = undefined;
  }
}
