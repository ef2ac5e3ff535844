import { type Entry, type Mutation, Refusal, type Summary } from '@hsm/protocol/secret';
import { describeError } from '@hsm/runtime/log';
import { registry } from '@hsm/runtime/metrics';
import { Counter } from '@prometheus-io/client';
import type { Device, Token } from '../fleet/fleet.ts';
import { INDEX_LAG_MS, type Until } from '../vault/fleet-changes.ts';
import type { Values } from '../vault/values.ts';
import { batches } from './batches.ts';
import { decide, type Holder, type Standing } from './decide.ts';
import type { Held } from './lineage.ts';
import { approvedTokens, lacksNewest, nameOf } from './policy.ts';
import { versionOf } from './stamp.ts';

const ATTEMPTS = 4;

const copies = new Counter({
  name: 'hsm_mirror_copies_total',
  help: 'Versions copied from one token to another.',
  labelNames: ['result'],
  registers: [registry],
});

/** Why each path is still not on the token. */
export type Failures = Map<string, string>;

interface Transfer {
  readonly path: string;
  readonly source: Holder;
  /** What the target held when this was decided. */
  readonly replaced: Summary | undefined;
}

/** Brings tokens up to the newest version. Any number may run at once, on any replicas. */
export class Copier {
  readonly #values: Values;
  readonly #until: Until;
  readonly #onCopied: (device: Device) => void;
  readonly #turns = new WeakMap<Token, Promise<unknown>>();

  constructor(values: Values, until: Until, onCopied: (device: Device) => void) {
    this.#values = values;
    this.#until = until;
    this.#onCopied = onCopied;
  }

  /** Never rejects, and never overwrites a copy that was changed apart. */
  async copy(device: Device, target: Token, paths: Iterable<string>): Promise<Failures> {
    const failures: Failures = new Map();
    for (const batch of batches(plan(device, target, paths), ({ source }) => source.held.summary.size)) {
      let pending = batch.map(({ path }) => path);
      for (let attempt = 1; attempt <= ATTEMPTS && pending.length > 0; attempt++) {
        const raced = await this.#inTurn(target, () => this.#send(device, target, pending, failures));
        await this.#until(device.key, () => raced.every((each) => isOutdated(each, target)), INDEX_LAG_MS);
        pending = raced.map(({ path }) => path);
      }
      for (const { path } of plan(device, target, pending)) failures.set(path, 'it keeps changing');
    }
    copies.inc({ result: 'failed' }, failures.size);
    return failures;
  }

  #inTurn<T>(target: Token, work: () => Promise<T>): Promise<T> {
    const result = (this.#turns.get(target) ?? Promise.resolve()).then(work);
    this.#turns.set(target, result);
    return result;
  }

  /** Returns the transfers that another write overtook. */
  async #send(device: Device, target: Token, paths: string[], failures: Failures): Promise<Transfer[]> {
    const raced: Transfer[] = [];
    const ready: { transfer: Transfer; mutation: Mutation }[] = [];
    await Promise.all(
      plan(device, target, paths).map(async (transfer) => {
        const { token, held } = transfer.source;
        try {
          const data = held.summary.deleted ? new Map() : await this.#values.get(token, held.summary);
          if (data) ready.push({ transfer, mutation: copyMutation(held, data, transfer.replaced) });
          else raced.push(transfer);
        } catch (error) {
          failures.set(transfer.path, `reading ${nameOf(token)} failed: ${describeError(error)}`);
        }
      }),
    );
    if (ready.length === 0) return raced;

    try {
      const results = await target.write(ready.map(({ mutation }) => mutation));
      let copied = 0;
      for (const [position, { transfer }] of ready.entries()) {
        const outcome = results[position]?.outcome;
        if (outcome?.$case === 'applied') copied += Number(outcome.value.changed);
        else if (outcome?.value.reason === Refusal.VERSION_CONFLICT) raced.push(transfer);
        else failures.set(transfer.path, outcome?.value.message ?? 'the agent gave no answer');
      }
      copies.inc({ result: 'copied' }, copied);
      if (copied > 0) this.#onCopied(device);
    } catch (error) {
      for (const { transfer } of ready) failures.set(transfer.path, describeError(error));
    }
    return raced;
  }
}

function plan(device: Device, target: Token, paths: Iterable<string>): Transfer[] {
  const tokens = approvedTokens(device);
  return [...paths].flatMap((path) => {
    const { standings } = decide(tokens, path);
    const standing = standings.find(({ token }) => token === target);
    const source = standings.find(isSource);
    return standing && source && lacksNewest(standing)
      ? [{ path, source, replaced: standing.held?.summary }]
      : [];
  });
}

/** The index has all of a tombstone, so a delete is passed on even after its token has left. */
const isSource = (standing: Standing): standing is Holder =>
  standing.state === 'current' &&
  !standing.held.summary.fault &&
  (standing.token.available || standing.held.summary.deleted);

const isOutdated = ({ path, source, replaced }: Transfer, target: Token) =>
  target.index?.get(path) !== replaced || source.token.index?.get(path) !== source.held.summary;

function copyMutation(
  { summary, stamp }: Held,
  data: Entry['data'],
  replaced: Summary | undefined,
): Mutation {
  const { path, version, ancestors, deleted, metadata } = summary;
  const entry: Entry = { path, version, ancestors, deleted, metadata, data };
  if (stamp.kind === 'plain') {
    // Its labels order it among plain copies. The clock only has to rise on the target.
    const clock = Math.max(versionOf(summary).clock, replaced ? versionOf(replaced).clock + 1 : 0);
    entry.version = { clock, writer: 0 };
    entry.ancestors = [{ clock: stamp.copiedAt || Date.now(), writer: stamp.origin }];
  }
  return { path, expect: expectHeld(replaced), supersedes: [], change: { $case: 'copy', value: entry } };
}

/** Makes a mutation fail if the token no longer holds what it was decided on. */
export const expectHeld = (summary: Summary | undefined): Mutation['expect'] =>
  summary ? { $case: 'expectVersion', value: versionOf(summary) } : { $case: 'expectAbsent', value: true };
