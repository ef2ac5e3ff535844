import { type Applied, type Mutation, Refusal } from '@hsm/protocol/secret';
import { describeError } from '@hsm/runtime/log';
import { pause } from '@hsm/runtime/pause';
import type { Device, Token } from '../fleet/fleet.ts';
import type { Copier, Failures } from '../mirroring/copier.ts';
import { covers } from '../mirroring/lineage.ts';
import { isWritable, lacksNewest, nameOf, recipients } from '../mirroring/policy.ts';
import { versionOf } from '../mirroring/stamp.ts';
import type { Until } from './fleet-changes.ts';
import { entrances, type Plan, refuse, type Refused } from './plan-write.ts';
import type { View } from './select.ts';
import type { Values } from './values.ts';
import type { WriteRefusal, WriteResult } from './vault.ts';
import { formatTag } from './version-tag.ts';

/** How long a reply waits for a slow mirror. The copy carries on after it. */
const COPY_WAIT_MS = 10_000;
/** How long a token that failed a write has to be reported gone, so that the next may take it. */
const FAILOVER_WAIT_MS = 5000;

const REFUSALS: Record<Refusal, WriteRefusal> = {
  [Refusal.UNSPECIFIED]: 'Unavailable',
  [Refusal.INVALID]: 'Invalid',
  [Refusal.TOO_LARGE]: 'TooLarge',
  [Refusal.VERSION_CONFLICT]: 'VersionConflict',
  [Refusal.NOT_FOUND]: 'NotFound',
  [Refusal.NO_ROOM]: 'NoRoom',
  [Refusal.READ_ONLY]: 'ReadOnly',
  [Refusal.UNKNOWN_STATE]: 'Unreadable',
};

export interface Request {
  readonly path: string;
  /** Builds on a token's own copy, so no token is brought up to date first. */
  readonly asItIs?: boolean;
  plan(view: View): Plan;
}

interface Attempt extends Request {
  outcome?: Refused | { readonly kind: 'applied'; readonly token: Token; readonly applied: Applied };
}

export interface WriterParts {
  readonly values: Values;
  readonly copier: Copier;
  readonly until: Until;
  readonly view: (device: Device, path: string) => View;
}

/**
 * Writes through one token, then copies to the rest. Every replica picks the same token and brings it
 * up to date first, so its agent puts concurrent writes in order and no lock is needed.
 */
export class Writer {
  readonly #parts: WriterParts;

  constructor(parts: WriterParts) {
    this.#parts = parts;
  }

  async write(device: Device, requests: readonly Request[]): Promise<WriteResult[]> {
    const attempts: Attempt[] = requests.map((request) => ({ ...request }));
    let pending = attempts;
    for (let round = 0; round <= device.tokens.length && pending.length > 0; round++) {
      const onNewest = pending.filter(({ asItIs }) => !asItIs);
      await this.#copy(device, onNewest, (view) => entrances(view).slice(0, 1));
      pending = await this.#send(device, pending);
    }
    const written = attempts.filter(({ outcome }) => outcome?.kind === 'applied' && outcome.applied.entry);
    const failures = await this.#copy(device, written, (view) => recipients(device, view));
    return attempts.map((attempt) => this.#result(device, attempt, failures));
  }

  /** Returns the attempts whose token went away. */
  async #send(device: Device, attempts: Attempt[]): Promise<Attempt[]> {
    const sends: { attempt: Attempt; token: Token; mutation: Mutation }[] = [];
    for (const attempt of attempts) {
      const plan = attempt.plan(this.#parts.view(device, attempt.path));
      if (plan.kind === 'send') sends.push({ attempt, ...plan });
      // An earlier round's doubt about whether it was applied matters more than this refusal.
      else attempt.outcome ??= plan;
    }

    const stranded: Attempt[] = [];
    await Promise.all(
      [...Map.groupBy(sends, ({ token }) => token)].map(async ([token, group]) => {
        try {
          const results = await token.write(group.map(({ mutation }) => mutation));
          for (const [position, { attempt }] of group.entries()) {
            const outcome = results[position]?.outcome;
            if (outcome?.$case === 'applied') {
              attempt.outcome = { kind: 'applied', token, applied: outcome.value };
              if (outcome.value.entry?.deleted === false)
                this.#parts.values.remember(outcome.value.entry.data);
            } else if (outcome) {
              attempt.outcome ??= refuse(REFUSALS[outcome.value.reason], outcome.value.message);
            }
          }
        } catch (error) {
          const message = `The write may or may not have reached ${nameOf(token)}: ${describeError(error)}`;
          for (const { attempt } of group) attempt.outcome = refuse('Unavailable', message);
          const hasOther = device.tokens.some((other) => other !== token && other.available);
          if (hasOther && (await this.#parts.until(device.key, () => !token.available, FAILOVER_WAIT_MS))) {
            stranded.push(...group.map(({ attempt }) => attempt));
          }
        }
      }),
    );
    return stranded;
  }

  async #copy(
    device: Device,
    attempts: readonly Attempt[],
    targetsOf: (view: View) => View['standings'],
  ): Promise<Map<Token, Failures>> {
    const wanted = [...new Set(attempts.map(({ path }) => path))].flatMap((path) => {
      const view = this.#parts.view(device, path);
      return view.newest
        ? targetsOf(view)
            .filter(lacksNewest)
            .map(({ token }) => ({ token, path }))
        : [];
    });
    const failures = new Map<Token, Failures>();
    if (wanted.length === 0) return failures;

    const copying = [...Map.groupBy(wanted, ({ token }) => token)].map(async ([token, group]) => {
      if (!isWritable(token)) return;
      failures.set(
        token,
        await this.#parts.copier.copy(
          device,
          token,
          group.map(({ path }) => path),
        ),
      );
    });
    const finished = new AbortController();
    await Promise.race([Promise.all(copying), pause(COPY_WAIT_MS, finished.signal)]);
    finished.abort();
    return failures;
  }

  #result(device: Device, { path, outcome }: Attempt, failures: Map<Token, Failures>): WriteResult {
    if (outcome?.kind !== 'applied') return outcome ?? refuse('Unavailable', 'The agent gave no answer');
    const { entry, changed } = outcome.applied;
    if (!entry) return { kind: 'written', version: undefined, changed, keys: [], tokens: [], missed: [] };

    const view = this.#parts.view(device, path);
    const version = versionOf(entry);
    const holders = view.standings.filter(
      ({ token, state, held }) =>
        token === outcome.token ||
        (version.writer === 0 ? state === 'current' : held && covers(held.summary, version)),
    );
    const stamp =
      version.writer === 0
        ? holders.find(({ token }) => token === outcome.token)?.held?.stamp
        : { kind: 'sealed' as const, ...version };
    const missed = recipients(device, view)
      .filter((standing) => !holders.includes(standing))
      .map(({ token, state }) => ({
        token: token.serial,
        message: whyMissed(token, state === 'conflicting', failures.get(token)?.get(path)),
      }));
    return {
      kind: 'written',
      version: stamp && formatTag(stamp),
      changed,
      keys: [...entry.data.keys()].toSorted(),
      tokens: holders.map(({ token }) => token.serial),
      missed,
    };
  }
}

function whyMissed(token: Token, conflicting: boolean, failure: string | undefined): string {
  if (conflicting) return 'its copy was changed apart, and is kept until the conflict is resolved';
  if (!token.available) return token.problem?.message ?? 'it is away';
  return failure ?? (token.status?.store?.readOnlyReason || 'it is still being copied');
}
