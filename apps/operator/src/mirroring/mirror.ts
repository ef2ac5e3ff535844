import type { Log } from '@hsm/runtime/log';
import { pause } from '@hsm/runtime/pause';
import { WorkQueue } from '@hsm/runtime/queue';
import type { Device, Fleet, Token } from '../fleet/fleet.ts';
import { formatTag } from '../vault/version-tag.ts';
import { batches } from './batches.ts';
import { type Copier, expectHeld } from './copier.ts';
import { isDamaged } from './decide.ts';
import type { MissedWrites } from './missed-writes.ts';
import {
  approvedTokens,
  isMirrored,
  isOverdue,
  isSound,
  isWritable,
  lacksNewest,
  nameOf,
  recipients,
  syncSeconds,
} from './policy.ts';
import { survey, type Survey } from './survey.ts';

/** A write copies itself; this leaves it time to, and gathers a burst into one comparison. */
const SETTLE_MS = 250;
/** A version that is younger may still be on its way to the other tokens. */
const IN_FLIGHT_MS = 10_000;

interface MirrorParts {
  readonly fleet: Fleet;
  readonly copier: Copier;
  readonly missed: MissedWrites;
  readonly log: Log;
  /** Called when `errors` changes for a device. */
  readonly onReport: (device: string) => void;
}

/** Keeps each token up to date with the others, each at its own pace. */
export class Mirror {
  readonly #parts: MirrorParts;
  readonly #surveys = new Map<string, Survey>();
  readonly #errors = new WeakMap<Token, string>();
  /** Tokens that, when last seen undamaged, held nothing that another token lacked. */
  readonly #backedUp = new WeakSet<Token>();

  constructor(parts: MirrorParts) {
    this.#parts = parts;
    parts.fleet.onChange(({ device }) => {
      this.#surveys.delete(device);
      for (const token of parts.fleet.device(device)?.tokens.filter(isSound) ?? [])
        this.#backedUp.delete(token);
    });
  }

  survey(device: Device): Survey {
    const result = this.#surveys.get(device.key) ?? survey(device);
    this.#surveys.set(device.key, result);
    return result;
  }

  /** What keeps tokens from being brought up to date. One that is away is excused for the grace period. */
  errors(device: Device): string[] {
    const mirrored = approvedTokens(device).filter((token) => isMirrored(device, token));
    return mirrored.flatMap((token) => {
      if (token.available)
        return this.#wanted(device, token).length > 0 ? (this.#errors.get(token) ?? []) : [];
      return isOverdue(device, token) ? `Nothing can be copied to ${nameOf(token)}: it is away` : [];
    });
  }

  /** Copies to one token what it lacks, and tidies it. */
  async sync(device: Device, token: Token): Promise<void> {
    if (!token.available || !device.settled) return;
    const error = await this.#fill(device, token);
    if (error !== this.#errors.get(token)) {
      if (error) this.#errors.set(token, error);
      else this.#errors.delete(token);
      if (error) this.#parts.log.warn(error, { device: device.key });
      this.#parts.onReport(device.key);
    }
    await this.#recordMissed(device);
    try {
      await this.#closeRepair(device, token);
      await this.#dropTombstones(device, token);
      if (this.#hasRejoined(device, token)) await token.clearReturned();
    } catch (error) {
      this.#parts.log.warn('Could not tidy a token', { token: token.serial, error });
    }
  }

  /** Syncs after each change and once per `syncInterval`. For the leader only. */
  async run(signal: AbortSignal): Promise<void> {
    const { fleet, log } = this.#parts;
    const queue = new WorkQueue({
      name: 'mirror',
      concurrency: Infinity,
      log,
      run: async (key) => {
        await pause(SETTLE_MS, signal);
        const [deviceKey, serial] = JSON.parse(key) as [string, string];
        const device = fleet.device(deviceKey);
        const token = device?.tokens.find((each) => each.serial === serial);
        if (!device || !token || signal.aborted) return;
        await this.sync(device, token);
        return { afterMs: syncSeconds(device) * 1000 };
      },
    });
    const schedule = (key: string) => {
      const device = fleet.device(key);
      const copies = device && device.resource.spec.mirroring.policy !== 'None';
      fleet.wantRescan(`mirror:${key}`, copies ? syncSeconds(device) : undefined);
      for (const { serial } of device ? approvedTokens(device) : []) queue.add(JSON.stringify([key, serial]));
    };
    for (const { key } of fleet.devices()) schedule(key);
    fleet.onChange(({ device }) => schedule(device));
    await queue.run(signal);
  }

  #wanted(device: Device, token: Token): string[] {
    if (!isMirrored(device, token)) return [];
    return this.survey(device)
      .differences.filter(
        ({ newest, standings }) =>
          newest && standings.some((each) => each.token === token && lacksNewest(each)),
      )
      .map(({ path }) => path);
  }

  /** Returns what went wrong, if anything did. */
  async #fill(device: Device, token: Token): Promise<string | undefined> {
    const paths = this.#wanted(device, token);
    if (paths.length === 0) return undefined;
    if (!isWritable(token))
      return `Nothing can be copied to ${nameOf(token)}: ${token.status?.store?.readOnlyReason}`;

    const failures = await this.#parts.copier.copy(device, token, paths);
    const [reason] = failures.values();
    return reason && `${failures.size} of the paths could not be copied to ${nameOf(token)}: ${reason}`;
  }

  /** A write records what it missed. This adds what came about otherwise, and clears it all once tokens agree. */
  async #recordMissed(device: Device): Promise<void> {
    const { missed } = this.#parts;
    const lagging = this.survey(device).differences.filter((difference) =>
      recipients(device, difference).some(({ state }) => state !== 'current'),
    );
    if (lagging.length === 0 && approvedTokens(device).every(isSound)) return missed.clear(device.key);
    await missed.add(
      device.key,
      lagging.flatMap(({ path, newest }) =>
        newest?.stamp.kind === 'sealed' && Date.now() - newest.stamp.clock > IN_FLIGHT_MS
          ? [[path, formatTag(newest.stamp)]]
          : [],
      ),
    );
  }

  /** Damage is over only if the mirrors are known to have had all that it may hide. Otherwise a person says. */
  async #closeRepair(device: Device, token: Token): Promise<void> {
    const mirrors = approvedTokens(device).filter((other) => other !== token && isMirrored(device, other));
    const isComplete =
      isMirrored(device, token) &&
      mirrors.length > 0 &&
      mirrors.every(isSound) &&
      this.survey(device).differences.length === 0;
    if (!isComplete) return;
    if (isSound(token)) {
      this.#backedUp.add(token);
    } else if (isDamaged(token) && this.#backedUp.has(token)) {
      await token.acceptDamage();
      this.#parts.log.warn('A damaged token was repaired from its mirrors', { token: token.serial });
    }
  }

  /** The grace period gives every reader time to see the delete. */
  async #dropTombstones(device: Device, token: Token): Promise<void> {
    if (!isWritable(token)) return;
    const due = this.survey(device).spent.flatMap(({ path, stamp }) =>
      Date.now() - stamp.clock >= device.gracePeriodMs ? (token.index?.get(path) ?? []) : [],
    );
    for (const batch of batches(due, () => 0)) {
      await token.write(
        batch.map((summary) => ({
          path: summary.path,
          expect: expectHeld(summary),
          supersedes: [],
          change: { $case: 'dropTombstone', value: {} },
        })),
      );
    }
  }

  /** A returned token is like any other once none of its paths awaits an import. */
  #hasRejoined(device: Device, token: Token): boolean {
    return (
      token.returnedAt !== undefined &&
      approvedTokens(device).every(isSound) &&
      !this.survey(device).differences.some(({ path, newest }) => !newest && token.index?.has(path))
    );
  }
}
