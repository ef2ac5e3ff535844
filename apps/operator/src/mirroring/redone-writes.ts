import type { Entry } from '@hsm/protocol/secret';
import type { Log } from '@hsm/runtime/log';
import type { Device, Token } from '../fleet/fleet.ts';
import type { Values } from '../vault/values.ts';
import { expectHeld } from './copier.ts';
import { decide } from './decide.ts';
import { approvedTokens } from './policy.ts';

interface Redone {
  readonly entry: Omit<Entry, 'data'>;
  readonly digest: string;
}

/**
 * Writes that were made again on another token, after the first went away without an answer. That one may
 * hold the same data under a version that no later write builds on, and would then pass for a conflict.
 */
export class RedoneWrites {
  readonly #values: Values;
  readonly #log: Log;
  /** By the serial of the token that went away. */
  readonly #waiting = new Map<string, Redone[]>();

  constructor(values: Values, log: Log) {
    this.#values = values;
    this.#log = log;
  }

  add(device: Device, { serial }: Token, { data, ...entry }: Entry): void {
    const earlier = this.#waiting.get(serial) ?? [];
    earlier.push({ entry, digest: this.#values.remember(data) });
    this.#waiting.set(serial, earlier);
    this.settle(device);
  }

  /** Gives the copies on tokens that are back the second attempt's version. Their data stays as it is. */
  settle(device: Device): void {
    if (this.#waiting.size === 0) return;
    for (const token of approvedTokens(device).filter(({ available }) => available)) {
      const writes = this.#waiting.get(token.serial) ?? [];
      this.#waiting.delete(token.serial);
      for (const write of writes) {
        this.#relabel(device, token, write).catch((error: unknown) =>
          this.#log.warn('A write that was cut short stays as a conflict', { serial: token.serial, error }),
        );
      }
    }
  }

  async #relabel(device: Device, token: Token, { entry, digest }: Redone): Promise<void> {
    const standing = decide(approvedTokens(device), entry.path).standings.find(
      (each) => each.token === token,
    );
    if (standing?.state !== 'conflicting') return;
    const { summary } = standing.held;
    if (summary.fault || summary.deleted !== entry.deleted) return;
    if (!entry.deleted && summary.digest.toString('hex') !== digest) return;
    const data = entry.deleted ? new Map() : await this.#values.get(token, summary);
    if (!data) return;
    const change = { $case: 'copy', value: { ...entry, data } } as const;
    await token.write([{ path: entry.path, expect: expectHeld(summary), supersedes: [], change }]);
  }
}
