import { type Applied, type Mutation, Refusal } from '@hsm/protocol/secret';
import { describeError } from '@hsm/runtime/log';
import { pause } from '@hsm/runtime/pause';
import type { Device, Token } from '../fleet/fleet.ts';
import type { Copier, Failures } from '../mirroring/copier.ts';
import type { Standing } from '../mirroring/decide.ts';
import { covers } from '../mirroring/lineage.ts';
import type { MissedWrites } from '../mirroring/missed-writes.ts';
import { approvedTokens, isWritable, lacksNewest, nameOf, recipients } from '../mirroring/policy.ts';
import type { RedoneWrites } from '../mirroring/redone-writes.ts';
import { versionOf } from '../mirroring/stamp.ts';
import type { Until } from './fleet-changes.ts';
import { discountLag, entrances, type Plan, refuse, type Refused } from './plan-write.ts';
import type { View } from './select.ts';
import type { Values } from './values.ts';
import type { WriteRefusal, WriteResult } from './vault.ts';
import { formatTag } from './version-tag.ts';

/** How long a reply waits for a slow mirror. The copy carries on after it. */
const COPY_WAIT_MS = 5000;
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
  plan(view: View, insist: boolean): Plan;
}

interface Attempt extends Request {
  insist?: boolean;
  /** The tokens that went away without answering it. */
  unanswered: Token[];
  outcome?: Refused | { readonly kind: 'applied'; readonly token: Token; readonly applied: Applied };
}

interface WriterParts {
  readonly values: Values;
  readonly copier: Copier;
  readonly missed: MissedWrites;
  readonly redone: RedoneWrites;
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
    const attempts: Attempt[] = requests.map((request) => ({ ...request, unanswered: [] }));
    const started = performance.now();
    let pending = attempts;
    for (let round = 0; round <= device.tokens.length + 1 && pending.length > 0; round++) {
      const earlier = new Map(pending.map((attempt) => [attempt, this.#parts.view(device, attempt.path)]));
      const toCatchUp = [...earlier].flatMap(([{ asItIs }, view]) => (asItIs ? [] : [view]));
      await this.#copy(toCatchUp, (view) => entrances(view).slice(0, 1), COPY_WAIT_MS);
      pending = await this.#send(device, earlier);
    }

    const written = attempts
      .filter(({ outcome }) => outcome?.kind === 'applied' && outcome.applied.entry)
      .map(({ path }) => this.#parts.view(device, path));
    // A mirror is as slow as the first token, which for a large batch on a real card is minutes.
    const patience = COPY_WAIT_MS + 2 * (performance.now() - started);
    const failures = await this.#copy(written, (view) => recipients(device, view), patience);
    const results = attempts.map(
      (attempt) => [attempt.path, this.#result(device, attempt, failures)] as const,
    );
    await this.#parts.missed.add(
      device.key,
      results.flatMap(([path, result]) =>
        result.kind === 'written' && result.version && result.missed.length > 0
          ? [[path, result.version]]
          : [],
      ),
    );
    return results.map(([, result]) => result);
  }

  /** Returns the attempts to make again. */
  async #send(device: Device, earlier: ReadonlyMap<Attempt, View>): Promise<Attempt[]> {
    const sends: { attempt: Attempt; token: Token; mutation: Mutation }[] = [];
    for (const [attempt, before] of earlier) {
      const now = this.#parts.view(device, attempt.path);
      const plan = attempt.plan(attempt.asItIs ? now : discountLag(before, now), attempt.insist ?? false);
      if (plan.kind === 'send') sends.push({ attempt, ...plan });
      // An earlier round's doubt about whether it was applied matters more than this refusal.
      else attempt.outcome ??= plan;
    }

    const again: Attempt[] = [];
    await Promise.all(
      [...Map.groupBy(sends, ({ token }) => token)].map(async ([token, group]) => {
        try {
          const results = await this.#parts.values.write(
            token,
            group.map(({ mutation }) => mutation),
          );
          for (const [position, { attempt }] of group.entries()) {
            const outcome = results[position]?.outcome;
            if (
              outcome?.$case === 'applied' &&
              !outcome.value.changed &&
              !attempt.insist &&
              isAnyAway(device)
            ) {
              // A token that is away may have something newer, which would undo a write that left no version.
              again.push(Object.assign(attempt, { insist: true }));
            } else if (outcome?.$case === 'applied') {
              attempt.outcome = { kind: 'applied', token, applied: outcome.value };
              const { entry } = outcome.value;
              if (entry) for (const first of attempt.unanswered) this.#parts.redone.add(device, first, entry);
            } else if (outcome) {
              attempt.outcome ??= refuse(REFUSALS[outcome.value.reason], outcome.value.message);
            }
          }
        } catch (error) {
          const message = `The write may or may not have reached ${nameOf(token)}: ${describeError(error)}`;
          for (const { attempt } of group) attempt.outcome = refuse('Unavailable', message);
          const hasOther = device.tokens.some((other) => other !== token && other.available);
          if (hasOther && (await this.#parts.until(device.key, () => !token.available, FAILOVER_WAIT_MS))) {
            for (const { attempt } of group) attempt.unanswered.push(token);
            again.push(...group.map(({ attempt }) => attempt));
          }
        }
      }),
    );
    return again;
  }

  async #copy(
    views: View[],
    targetsOf: (view: View) => Standing[],
    waitMs: number,
  ): Promise<Map<Token, Failures>> {
    const wanted = new Map<Token, Set<string>>();
    for (const view of views.filter(({ newest }) => newest)) {
      for (const { token } of targetsOf(view).filter(lacksNewest)) {
        if (isWritable(token)) wanted.set(token, (wanted.get(token) ?? new Set<string>()).add(view.path));
      }
    }
    const failures = new Map<Token, Failures>();
    const device = views[0]?.device;
    if (!device || wanted.size === 0) return failures;

    const copying = [...wanted].map(async ([token, paths]) => {
      failures.set(token, await this.#parts.copier.copy(device, token, paths));
    });
    const finished = new AbortController();
    await Promise.race([Promise.all(copying), pause(waitMs, finished.signal)]);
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

const isAnyAway = (device: Device) => approvedTokens(device).some(({ available }) => !available);

function whyMissed(token: Token, conflicting: boolean, failure: string | undefined): string {
  if (conflicting) return 'its copy was changed apart, and is kept until the conflict is resolved';
  if (!token.available) return token.problem?.message ?? 'it is away';
  return failure ?? (token.status?.store?.readOnlyReason || 'it is still being copied');
}
