import { describeError, type Log } from '@hsm/runtime/log';
import type { Device, Fleet, FleetChange } from '../fleet/fleet.ts';
import { Copier } from '../mirroring/copier.ts';
import type { Verdict } from '../mirroring/decide.ts';
import { Mirror } from '../mirroring/mirror.ts';
import type { MissedWrites } from '../mirroring/missed-writes.ts';
import { approvedTokens, nameOf } from '../mirroring/policy.ts';
import { RedoneWrites } from '../mirroring/redone-writes.ts';
import { watchFleet } from './fleet-changes.ts';
import { entrances, planKeep, planWrite, refuse } from './plan-write.ts';
import { holderOfPrevious, locate, read, readPrevious } from './reader.ts';
import { servers, viewOf } from './select.ts';
import { Values } from './values.ts';
import type { Change, Copy, MirrorReport, Vault } from './vault.ts';
import { formatTag, parseTag, type VersionTag } from './version-tag.ts';
import { Writer } from './writer.ts';

interface VaultOptions {
  readonly fleet: Fleet;
  readonly log: Log;
  /** `checksumKey` keys the digests in the tokens' indexes. */
  readonly pki: { readonly checksumKey: Buffer };
  /** The versions of a path that HSMSecrets have applied. */
  readonly delivered: (device: string, path: string) => Iterable<VersionTag>;
  readonly missed: MissedWrites;
}

const noSuchDevice = (key: string) => `There is no HSMDevice ${key} that this operator honours`;

export function createVault({ fleet, log, pki, delivered, missed }: VaultOptions): Vault {
  const listeners: ((change: FleetChange) => void)[] = [];
  const emit = (change: FleetChange) => listeners.forEach((listener) => listener(change));
  const onReport = (device: string) => emit({ device, paths: [] });
  const lastCopies = new Map<string, string>();
  const noteCopy = (device: string) => lastCopies.set(device, new Date().toISOString());

  const until = watchFleet(fleet);
  const values = new Values(() => pki.checksumKey);
  const copier = new Copier(values, until, ({ key }) => {
    noteCopy(key);
    onReport(key);
  });
  const mirror = new Mirror({ fleet, copier, missed, log, onReport });
  const redone = new RedoneWrites(values, log);
  // After the mirror's own listener, so that ours never see an outdated survey.
  fleet.onChange((change) => {
    // Another replica's copies show only in the indexes.
    const device = fleet.device(change.device);
    if (device && change.paths?.some((path) => servers(view(device, path)).length > 1)) noteCopy(device.key);
    if (device) redone.settle(device);
    emit(change);
  });

  const view = (device: Device, path: string) =>
    viewOf(fleet.device(device.key) ?? device, path, () =>
      [...delivered(device.key, path), missed.versionOf(device.key, path) ?? ''].flatMap(
        (tag) => parseTag(tag) ?? [],
      ),
    );
  const writer = new Writer({ values, copier, missed, redone, until, view });

  function withDevice<T>(key: string, answer: (device: Device) => T) {
    const device = fleet.device(key);
    return device ? answer(device) : ({ kind: 'unavailable', message: noSuchDevice(key) } as const);
  }

  /** Pins a rollback to the version that it undoes, so that a retry on the next token cannot undo it again. */
  async function pinRollback(device: Device, change: Change): Promise<Change> {
    if (change.action.kind !== 'rollback') return change;
    const before = view(device, change.path);
    const holder = holderOfPrevious(before);
    if (!holder) return change;
    const pinned = { ...change, expect: change.expect ?? { version: formatTag(holder.held.stamp) } };
    if (holder.token === entrances(before)[0]?.token) return pinned;

    // The token that takes the write skipped that version.
    const previous = await readPrevious(before, values);
    if (previous.kind !== 'found') return pinned;
    const { data, metadata } = previous.secret;
    return {
      ...pinned,
      action: { kind: 'put', data: new Map(data), metadata, merge: false, removeKeys: [], restore: true },
    };
  }

  function mirrorReport(key: string): MirrorReport {
    const device = fleet.device(key);
    const lastSyncTime = lastCopies.get(key);
    if (!device)
      return {
        policy: 'None',
        primary: undefined,
        differences: [],
        errors: [noSuchDevice(key)],
        lastSyncTime,
      };
    return {
      policy: device.resource.spec.mirroring.policy,
      // No secret has the empty path, so this is where a new one would go.
      primary: entrances(view(device, ''))[0]?.token.serial,
      differences: mirror
        .survey(device)
        .differences.map((each) => ({ path: each.path, copies: copiesOf(each) })),
      errors: mirror.errors(device),
      lastSyncTime,
    };
  }

  return {
    locate: (key, path) => withDevice(key, (device) => locate(view(device, path))),
    read: async (key, path) => withDevice(key, (device) => read(() => view(device, path), values, until)),
    readCopy: async (key, path, serial) =>
      withDevice(key, (device) =>
        read(() => viewOf(narrowedTo(device, serial), path, () => []), values, until),
      ),
    readPrevious: async (key, path) => withDevice(key, (device) => readPrevious(view(device, path), values)),

    paths(key) {
      const device = fleet.device(key);
      return device ? mirror.survey(device).paths : [];
    },

    copies(key, path) {
      const device = fleet.device(key);
      return device ? copiesOf(view(device, path)) : [];
    },

    async write(key, changes) {
      const device = fleet.device(key);
      if (!device) return changes.map(() => refuse('Unavailable', noSuchDevice(key)));
      const prepared = await Promise.all(changes.map((change) => pinRollback(device, change)));
      return writer.write(
        device,
        prepared.map((change) => ({
          path: change.path,
          plan: (now, insist) => planWrite(now, change, insist || change.blind === true),
        })),
      );
    },

    async keepCopy(key, path, serial) {
      const device = fleet.device(key);
      const [result] = device
        ? await writer.write(device, [{ path, asItIs: true, plan: (now) => planKeep(now, serial) }])
        : [];
      return result ?? refuse('Unavailable', noSuchDevice(key));
    },

    mirrorReport,

    async mirrorNow(key, { reindex = false } = {}) {
      const device = fleet.device(key);
      if (!device) return mirrorReport(key);
      const tokens = approvedTokens(device).filter(({ available }) => available);
      const errors: string[] = [];
      await Promise.all(
        (reindex ? tokens : []).map((token) =>
          token
            .reindex()
            .catch((error: unknown) =>
              errors.push(`Reading ${nameOf(token)} failed: ${describeError(error)}`),
            ),
        ),
      );
      await Promise.all(tokens.map((token) => mirror.sync(device, token)));
      const report = mirrorReport(key);
      return { ...report, errors: [...errors, ...report.errors] };
    },

    onChange: (listener) => void listeners.push(listener),
    lead: (signal) => mirror.run(signal),
  };
}

/** The device as if it had no other token. */
function narrowedTo({ key, resource, gracePeriodMs, tokens }: Device, serial: string): Device {
  const only = tokens.filter((token) => token.serial === serial);
  const unknown = { reason: 'TokenAbsent', message: `HSMDevice ${key} has no token ${serial}` } as const;
  return {
    key,
    resource,
    gracePeriodMs,
    settled: true,
    tokens: only,
    problem: only[0] ? only[0].problem : unknown,
  };
}

const copiesOf = ({ standings }: Verdict): Copy[] =>
  standings.map(({ token, state, held }) => ({
    token: token.serial,
    node: token.node,
    online: token.available,
    state,
    version: held && formatTag(held.stamp),
    deleted: held?.summary.deleted ?? false,
    digest: held?.summary.deleted === false ? held.summary.digest.toString('hex') : undefined,
  }));
