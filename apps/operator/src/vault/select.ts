import { shellWord } from '@hsm/api/shell-word';
import { Metadata } from '@hsm/protocol/secret';
import type { Device, Token } from '../fleet/fleet.ts';
import { decide, type Holder, isDamaged, type Verdict } from '../mirroring/decide.ts';
import { approvedTokens, isMirrored, isOverdue, isSound, nameOf } from '../mirroring/policy.ts';
import { isNewer, type Stamp } from '../mirroring/stamp.ts';
import type { Lookup } from './vault.ts';
import { formatTag } from './version-tag.ts';

/** A path as one device has it. */
export interface View extends Verdict {
  readonly device: Device;
  readonly path: string;
  /** The versions that have reached Secrets or missed a token: after a restart, all that is known of an absent token. */
  readonly remembered: () => Stamp[];
}

export type Selection =
  | Exclude<Lookup<never>, { kind: 'found' }>
  | { readonly kind: 'found'; readonly holder: Holder };

export function viewOf(device: Device, path: string, remembered: () => Stamp[]): View {
  return { device, path, remembered, ...decide(approvedTokens(device), path) };
}

export const resolveCommand = (path: string, serial: string): string =>
  `kubectl hsm mirror resolve ${shellWord(path)} --keep ${shellWord(serial)}`;

/** Why nothing can be said of any path yet; unset once something can. */
export function deviceProblem(device: Device): string | undefined {
  const tokens = approvedTokens(device);
  if (!tokens.some(({ available }) => available)) {
    return device.problem?.message ?? `No token of HSMDevice ${device.key} is available`;
  }
  // The first token to report may be the stale one.
  const isStarting = !device.settled && tokens.some(({ index }) => !index);
  return isStarting ? `Waiting for the other tokens of HSMDevice ${device.key} to report` : undefined;
}

/** Names the absent token that has a newer version than any in reach; unset if none is known to. */
export function newerElsewhere({ newest, standings, remembered }: View): string | undefined {
  const unseen = standings.filter(({ token }) => !token.index);
  const isAhead = (stamp: Stamp) => stamp.kind === 'sealed' && (!newest || isNewer(stamp, newest.stamp));
  if (unseen.length > 0 && remembered().some(isAhead))
    return unseen.map(({ token }) => nameOf(token)).join(' or ');

  const current = standings.filter(({ state }) => state === 'current');
  return current[0] && !current.some(({ token }) => token.available) ? nameOf(current[0].token) : undefined;
}

/** Whether a mirror in reach lacks the path, and so answers for this token. */
const isVouchedFor = ({ device, standings }: View, token: Token): boolean =>
  isMirrored(device, token) &&
  standings.some(
    (each) => each.token.available && each.state === 'missing' && isMirrored(device, each.token),
  );

/** A token that is away, when neither its last index nor a mirror can say whether it has the path. */
export const unaccountedFor = (view: View): Token | undefined =>
  view.standings.find(({ token }) => !token.index && !isVouchedFor(view, token))?.token;

export const mayBeOn = (path: string, token: Token): string =>
  `No token in reach has ${path}, but ${nameOf(token)} is away and may have it. ` +
  `Plug it in or, if it is lost, run: kubectl hsm devices forget ${shellWord(token.serial)}`;

/** The available tokens that hold the newest version, best first. */
export function servers({ newest, standings }: View): Holder[] {
  const holders = standings.filter(
    (each): each is Holder => each.state === 'current' && each.token.available,
  );
  const latest = newest?.stamp;
  if (latest?.kind !== 'plain') return holders;
  // Our copy answers as its original does. Equal data under a lower counter goes last, since a hand edit
  // to it could not be told from a stale copy.
  const isOutranked = ({ held }: Holder) => Number(isNewer(latest, held.stamp));
  return holders
    .map((holder) => {
      const { stamp, summary } = holder.held;
      return stamp.kind === 'plain' && stamp.origin === latest.origin
        ? { ...holder, held: { summary, stamp: latest } }
        : holder;
    })
    .toSorted((a, b) => isOutranked(a) - isOutranked(b));
}

/** Picks the first available token that holds the newest version, or says why there is none. */
export function select(view: View): Selection {
  const { device, path, newest, standings } = view;
  const problem = deviceProblem(device);
  if (problem) return { kind: 'unavailable', message: problem };

  if (!device.resource.spec.mirroring.autoFailover) {
    const first = standings.find(({ token, state }) => state === 'current' || !token.index)?.token;
    if (first && !first.available && !standings[0]?.token.available) {
      return {
        kind: 'unavailable',
        message: `The primary, ${nameOf(first)}, is away and autoFailover is off`,
      };
    }
  }
  const elsewhere = newerElsewhere(view);
  if (!newest && !elsewhere) return notFound(view);

  const holder = servers(view)[0];
  // A tombstone needs no reading, so one on an absent token still counts.
  if (newest?.summary.deleted && !newest.summary.fault && !(holder && elsewhere)) {
    const metadata = newest.summary.metadata ?? Metadata.create();
    return { kind: 'deleted', version: formatTag((holder?.held ?? newest).stamp), metadata };
  }
  if (holder && !elsewhere) {
    const { fault } = holder.held.summary;
    return fault ? { kind: 'unreadable', message: fault } : { kind: 'found', holder };
  }

  const away = `The newest version of ${path} is on ${elsewhere}, which is away. Plug it in`;
  const older = standings.find(({ token, held }) => token.available && held);
  if (!older) return { kind: 'unavailable', message: away };
  return {
    kind: 'stale',
    message: `${away}, or accept the older copy: ${resolveCommand(path, older.token.serial)}`,
  };
}

function notFound(view: View): Selection {
  const { device, path, standings } = view;
  const tokens = standings.map(({ token }) => token);
  const heldBack = standings.find(({ held }) => held)?.token;
  const healthy = standings
    .filter(({ token, state }) => token.available && state === 'missing')
    .map(({ token }) => token);
  if (heldBack && healthy.length === 0) {
    const fix = resolveCommand(path, heldBack.serial);
    return {
      kind: 'unavailable',
      message: `Only the once forgotten ${nameOf(heldBack)} has ${path}. To import it: ${fix}`,
    };
  }

  const damaged = tokens.find((token) => isDamaged(token) && !isVouchedFor(view, token));
  if (damaged)
    return { kind: 'unreadable', message: `Damaged objects on ${nameOf(damaged)} may hide ${path}` };

  const complete = tokens.every(isSound);
  // Any token can be written elsewhere, but one that stays away must not leave every path in doubt for good.
  const awaited =
    unaccountedFor(view) ?? tokens.find((token) => !token.available && !isOverdue(device, token));
  const doubt = awaited && mayBeOn(path, awaited);
  return { kind: 'absent', tokens: healthy.map(({ serial }) => serial), complete, doubt };
}
