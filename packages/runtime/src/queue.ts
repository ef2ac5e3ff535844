import { Counter, Gauge } from '@prometheus-io/client';
import type { Log } from './log.ts';
import { registry } from './metrics.ts';
import { backoffMs, untilAborted } from './pause.ts';

/** Nothing waits for the next change. `retry` backs off, as a thrown fault does, but logs nothing. */
export type RunResult = void | 'retry' | { afterMs: number };

export interface QueueOptions {
  /** Labels its metrics and logs. */
  name: string;
  concurrency: number;
  log: Log;
  run: (key: string) => Promise<RunResult>;
  /** A run that takes longer gives up its slot, though not its key. */
  timeoutMs?: number;
}

const queues = new Set<WorkQueue>();
const retries = new Counter({
  name: 'hsm_queue_retries_total',
  help: 'Runs that failed and were scheduled again.',
  labelNames: ['queue'],
  registers: [registry],
});
registry.registerMetric(
  new Gauge({
    name: 'hsm_queue_depth',
    help: 'Keys waiting for a worker.',
    labelNames: ['queue'],
    registers: [],
    collect() {
      for (const queue of queues) this.set({ queue: queue.name }, queue.depth);
    },
  }),
);

/** Runs keys. A key waits at most once and never runs beside itself; additions during a run cause one more. */
export class WorkQueue {
  readonly name: string;
  readonly #options: QueueOptions;
  readonly #urgent = new Set<string>();
  readonly #waiting = new Set<string>();
  /** Running keys, each with the lane that it has been added to meanwhile. */
  readonly #running = new Map<string, 'none' | 'normal' | 'urgent'>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #failures = new Map<string, number>();
  readonly #slots = new Set<Promise<void>>();
  #state: 'new' | 'running' | 'stopped' = 'new';

  constructor(options: QueueOptions) {
    this.name = options.name;
    this.#options = options;
  }

  get depth(): number {
    return this.#urgent.size + this.#waiting.size;
  }

  /** Bypasses any back-off. An urgent key goes ahead of the backlog. */
  add(key: string, { urgent = false } = {}): void {
    if (this.#state === 'stopped') return;
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
    const again = this.#running.get(key);
    if (again) {
      if (again !== 'urgent') this.#running.set(key, urgent ? 'urgent' : 'normal');
      return;
    }
    if (urgent) {
      this.#waiting.delete(key);
      this.#urgent.add(key);
    } else if (!this.#urgent.has(key)) {
      this.#waiting.add(key);
    }
    this.#fillSlots();
  }

  /** Works until the signal aborts, then resolves when the runs under way have ended. */
  async run(signal: AbortSignal): Promise<void> {
    queues.add(this);
    this.#state = signal.aborted ? 'stopped' : 'running';
    this.#fillSlots();
    await untilAborted(signal);
    this.#state = 'stopped';
    for (const timer of this.#timers.values()) clearTimeout(timer);
    await Promise.all(this.#slots);
    queues.delete(this);
  }

  #fillSlots(): void {
    while (this.#state === 'running' && this.#slots.size < this.#options.concurrency) {
      const lane = this.#urgent.size > 0 ? this.#urgent : this.#waiting;
      const [key] = lane;
      if (key === undefined) return;
      lane.delete(key);
      this.#running.set(key, 'none');
      const slot = this.#occupySlot(key).then(() => {
        this.#slots.delete(slot);
        this.#fillSlots();
      });
      this.#slots.add(slot);
    }
  }

  #occupySlot(key: string): Promise<void> {
    return new Promise((release) => {
      const timeout = setTimeout(() => {
        this.#options.log.warn('A reconcile is taking too long', { queue: this.name, key });
        release();
      }, this.#options.timeoutMs ?? 60_000);
      // Never inside `add`: its caller may be in the middle of updating what the run reads.
      void Promise.resolve(key)
        .then(this.#options.run)
        .catch((error: unknown): RunResult => {
          this.#options.log.error('Reconcile failed; retrying', { queue: this.name, key, error });
          return 'retry';
        })
        .then((result) => {
          clearTimeout(timeout);
          this.#finish(key, result);
          release();
        });
    });
  }

  #finish(key: string, result: RunResult): void {
    const again = this.#running.get(key);
    this.#running.delete(key);
    let delayMs: number | undefined;
    if (result === 'retry') {
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      retries.inc({ queue: this.name });
      delayMs = backoffMs(failures, 750, 300_000);
    } else {
      this.#failures.delete(key);
      // Beyond this, a timer fires at once.
      if (result) delayMs = Math.min(result.afterMs, 2 ** 31 - 1);
    }
    if (again !== 'none') this.add(key, { urgent: again === 'urgent' });
    else if (delayMs !== undefined && this.#state === 'running') {
      this.#timers.set(
        key,
        setTimeout(() => this.add(key), delayMs),
      );
    }
  }
}
