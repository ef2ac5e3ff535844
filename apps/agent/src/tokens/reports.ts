import { EventEmitter, once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { DeviceFault, TokenStatus } from '@hsm/protocol/agent';
import type { Log } from '@hsm/runtime/log';
import type { Index } from './snapshot.ts';

interface NodeStatus {
  readonly revision: string;
  readonly tokens: TokenStatus[];
  readonly faults: DeviceFault[];
}

export interface Report {
  readonly sequence: number;
  readonly status: NodeStatus;
  /** By serial, for the tokens that are ready. */
  readonly indexes: ReadonlyMap<string, Index>;
}

/** The latest state of the node. A slow watcher skips to it, so nothing queues up. */
export class Reports {
  readonly #log: Log;
  readonly #events = new EventEmitter().setMaxListeners(0);
  #latest: Report = { sequence: 1, status: { revision: '', tokens: [], faults: [] }, indexes: new Map() };

  constructor(log: Log) {
    this.#log = log;
  }

  get sequence(): number {
    return this.#latest.sequence;
  }

  /** Does nothing when nothing has changed. */
  publish(status: NodeStatus, indexes: Report['indexes']): void {
    const before = this.#latest;
    const sameIndexes = indexes.entries().every(([serial, index]) => before.indexes.get(serial) === index);
    if (sameIndexes && isDeepStrictEqual(status, before.status)) return;
    this.#logChanges(before.status, status);
    this.#latest = { sequence: before.sequence + 1, status, indexes };
    this.#events.emit('change');
  }

  async *watch(signal: AbortSignal): AsyncGenerator<Report> {
    for (let sent: Report | undefined; ;) {
      if (sent === this.#latest) await once(this.#events, 'change', { signal });
      yield (sent = this.#latest);
    }
  }

  #logChanges(before: NodeStatus, after: NodeStatus): void {
    const gone = new Map(before.tokens.map((token) => [token.serial, token]));
    for (const { serial, device, state, message } of after.tokens) {
      const old = gone.get(serial);
      gone.delete(serial);
      if (old?.state !== state || old.message !== message) {
        this.#log.info('Token state changed', { serial, device, state, detail: message });
      }
    }
    for (const serial of gone.keys()) this.#log.info('Token gone', { serial });
    for (const fault of after.faults.filter(
      (each) => !before.faults.some((old) => isDeepStrictEqual(old, each)),
    )) {
      this.#log.warn('Device cannot work on this node', {
        device: fault.device,
        reason: fault.reason,
        detail: fault.message,
      });
    }
  }
}
