import { setImmediate } from 'node:timers/promises';
import { digestData } from '@hsm/protocol/digest';
import type { Mutation, MutationResult, Summary } from '@hsm/protocol/secret';
import { registry } from '@hsm/runtime/metrics';
import { pause } from '@hsm/runtime/pause';
import { Counter } from '@prometheus-io/client';
import { LRUCache } from 'lru-cache';
import type { Token } from '../fleet/fleet.ts';
import { batches } from '../mirroring/batches.ts';

type Data = Map<string, Buffer>;

const CACHE_BYTES = 16 * 1024 * 1024;
/** What the objects around one value weigh. */
const KEY_OVERHEAD_BYTES = 256;
/** A rotated or deleted value does not stay in memory for longer. */
const CACHE_MS = 5 * 60_000;
/** The index tells of a write a moment before its reply brings the values. */
const REPLY_LAG_MS = 20;

const valuesRead = new Counter({
  name: 'hsm_secret_reads_total',
  help: 'Secrets whose values were fetched from an agent.',
  registers: [registry],
});

interface Fetched {
  readonly digest: string;
  readonly data: Data;
}

interface Lane {
  readonly waiting: Map<string, { size: number; result: PromiseWithResolvers<Fetched | undefined> }>;
  busy: boolean;
}

/** Secrets' values, by keyed digest: whatever an index describes, a hit is exactly that. */
export class Values {
  readonly #digestKey: () => Buffer;
  readonly #lanes = new WeakMap<Token, Lane>();
  /** The reply to the latest write of each path, while it is awaited. */
  readonly #replies = new Map<string, Promise<unknown>>();
  readonly #cache = new LRUCache<string, Data>({
    maxSize: CACHE_BYTES,
    sizeCalculation: (data) =>
      data.values().reduce((sum, value) => sum + value.length + KEY_OVERHEAD_BYTES, KEY_OVERHEAD_BYTES),
    ttl: CACHE_MS,
    ttlAutopurge: true,
  });

  constructor(digestKey: () => Buffer) {
    this.#digestKey = digestKey;
  }

  /** Returns the digest, in hex. */
  remember(data: Data): string {
    const digest = digestData(this.#digestKey(), data).toString('hex');
    this.#cache.set(digest, data);
    return digest;
  }

  /** Writes to a token, and remembers what it then holds, which saves reading it back. */
  async write(token: Token, mutations: readonly Mutation[]): Promise<MutationResult[]> {
    const reply = Promise.withResolvers<void>();
    for (const { path } of mutations) this.#replies.set(path, reply.promise);
    try {
      const results = await token.write(mutations);
      for (const { outcome } of results) {
        if (outcome?.$case === 'applied' && outcome.value.entry?.deleted === false)
          this.remember(outcome.value.entry.data);
      }
      return results;
    } finally {
      for (const { path } of mutations)
        if (this.#replies.get(path) === reply.promise) this.#replies.delete(path);
      reply.resolve();
    }
  }

  /** The data that `summary` describes. Unset if the token has moved on since. */
  async get(token: Token, summary: Summary): Promise<Data | undefined> {
    const digest = summary.digest.toString('hex');
    const reply = this.#replies.get(summary.path);
    if (reply && !this.#cache.has(digest)) await Promise.race([reply, pause(REPLY_LAG_MS)]);
    const cached = this.#cache.get(digest);
    if (cached) return cached;
    const fetched = await this.#fetch(token, summary);
    return fetched?.digest === digest ? fetched.data : undefined;
  }

  #fetch(token: Token, { path, size }: Summary): Promise<Fetched | undefined> {
    const lane = this.#lanes.get(token) ?? { waiting: new Map(), busy: false };
    this.#lanes.set(token, lane);
    const request = lane.waiting.get(path) ?? { size, result: Promise.withResolvers<Fetched | undefined>() };
    lane.waiting.set(path, request);
    if (!lane.busy) void this.#drain(token, lane);
    return request.result.promise;
  }

  /** One call to a token at a time, so that whatever is asked for meanwhile shares the next. */
  async #drain(token: Token, lane: Lane): Promise<void> {
    lane.busy = true;
    await setImmediate();
    while (lane.waiting.size > 0) {
      const [batch = []] = batches(lane.waiting, ([, { size }]) => size);
      try {
        const entries = await token.read(batch.map(([path]) => path));
        valuesRead.inc(entries.length);
        for (const { path, data, deleted } of entries) {
          if (!deleted) lane.waiting.get(path)?.result.resolve({ digest: this.remember(data), data });
        }
        for (const [, { result }] of batch) result.resolve(undefined);
      } catch (error) {
        for (const [, { result }] of batch) result.reject(error);
      }
      for (const [path] of batch) lane.waiting.delete(path);
    }
    lane.busy = false;
  }
}
