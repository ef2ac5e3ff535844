import type { Mutation, Version } from '@hsm/protocol/secret';
import type { Token } from '../fleet/fleet.ts';
import { expectHeld } from '../mirroring/copier.ts';
import type { Standing } from '../mirroring/decide.ts';
import { covers, lineageOf } from '../mirroring/lineage.ts';
import { isMirrored, isWritable, nameOf, recipients, writesFailOver } from '../mirroring/policy.ts';
import { originOf, timeOf } from '../mirroring/stamp.ts';
import {
  deviceProblem,
  mayBeOn,
  newerElsewhere,
  resolveCommand,
  unaccountedFor,
  type View,
} from './select.ts';
import type { Change, WriteRefusal, WriteResult } from './vault.ts';
import { formatTag, parseTag } from './version-tag.ts';

export type Refused = Extract<WriteResult, { kind: 'refused' }>;
export type Plan = Refused | { readonly kind: 'send'; readonly token: Token; readonly mutation: Mutation };

export const refuse = (reason: WriteRefusal, message: string): Refused => ({
  kind: 'refused',
  reason,
  message,
});

/** The tokens that a write may go through, best first. Replicas that see the same tokens agree on it. */
export function entrances(view: View): Standing[] {
  const { device, newest, standings } = view;
  const anyMirrored = standings.some(({ token }) => isMirrored(device, token));
  const wanted = newest || anyMirrored ? recipients(device, view) : standings;
  const { policy } = device.resource.spec.mirroring;
  const allowed = writesFailOver(device) ? wanted : (policy === 'None' ? wanted : standings).slice(0, 1);
  // A token that cannot be written is still asked when it is the only one, since it says why.
  const rank = ({ token, state }: Standing) =>
    isWritable(token) ? Number(!newest && state === 'unknown') : 2;
  return allowed
    .filter(({ token, state }) => token.available && state !== 'conflicting')
    .toSorted((a, b) => rank(a) - rank(b));
}

/**
 * While other replicas write, a mirror's index can run ahead of the first token's. That token is not
 * behind if it has what was newest when this write began, and passing it over would split the writers.
 */
export function discountLag(before: View, now: View): View {
  const [first] = entrances(now);
  const floor = before.newest?.stamp;
  if (first?.state !== 'behind' || floor?.kind !== 'sealed' || !covers(first.held.summary, floor)) return now;
  const standings = before.standings.map((each): Standing =>
    each.token === first.token ? { ...first, state: 'current' } : each,
  );
  return { ...before, standings };
}

/** Turns a change into a mutation for one token, or refuses it. To `insist` makes a new version in any case. */
export function planWrite(view: View, { path, expect, action }: Change, insist: boolean): Plan {
  const problem = deviceProblem(view.device);
  if (problem) return refuse('Unavailable', problem);
  const open = entrances(view);
  const through = open.find(({ token, state }) => state === 'current' && isWritable(token)) ?? open[0];
  if (!through) return noEntrance(view);

  const elsewhere = newerElsewhere(view);
  const isBehind = elsewhere !== undefined || (view.newest !== undefined && through.state !== 'current');
  const buildsOnStored = action.kind === 'rollback' || (action.kind === 'put' && action.merge);
  if (isBehind && (buildsOnStored || (expect && elsewhere))) {
    const newer = elsewhere ? `${elsewhere}, which is away` : 'a token that it could not be copied from';
    return refuse(
      'Stale',
      `The newest version of ${path} is on ${newer}. Bring that token back, replace the whole secret, ` +
        `or accept the older copy: ${resolveCommand(path, through.token.serial)}`,
    );
  }

  // What is created here would outrank what that token has.
  const unseen = !view.newest && (buildsOnStored || expect) && unaccountedFor(view);
  if (unseen) return refuse('Unavailable', mayBeOn(path, unseen));

  const expectation = expect && translateExpectation(view, through, expect);
  if (expect && !expectation) {
    return refuse(
      'VersionConflict',
      `${path} ${expect === 'absent' ? 'already exists' : 'has another version'}`,
    );
  }
  const change: Mutation['change'] =
    action.kind === 'put' ? { $case: 'put', value: action } : { $case: action.kind, value: {} };
  const supersedes = superseded(view, through, isBehind);
  // A returned token's new path must look newer than its return, whatever its node's clock says.
  const mustLookNew = !through.held && through.token.returnedAt !== undefined && action.kind === 'put';
  if (insist || isBehind || mustLookNew) supersedes.push(outrankingMark(view, through.token));
  return { kind: 'send', token: through.token, mutation: { path, expect: expectation, supersedes, change } };
}

/** Makes one token's copy a new version that replaces every other. */
export function planKeep(view: View, serial: string): Plan {
  const { device, path, standings } = view;
  const kept = standings.find(({ token }) => token.serial === serial);
  if (!kept) return refuse('NotFound', `HSMDevice ${device.key} has no approved token ${serial}`);
  const { token, held } = kept;
  if (!token.available)
    return refuse('Unavailable', `The copy to keep is on ${nameOf(token)}, which is away`);
  if (!held) return refuse('NotFound', `There is no ${path} on ${nameOf(token)}`);
  if (held.summary.fault) return refuse('Unreadable', held.summary.fault);

  const change: Mutation['change'] = held.summary.deleted
    ? { $case: 'delete', value: {} }
    : { $case: 'put', value: { data: new Map(), merge: true, removeKeys: [], metadata: undefined } };
  const supersedes = [
    ...standings.flatMap((each) => (each.held ? lineageOf(each.held) : [])),
    ...view.remembered().flatMap((stamp) => (stamp.kind === 'sealed' ? [stamp] : [])),
    outrankingMark(view, token),
  ];
  return { kind: 'send', token, mutation: { path, expect: expectHeld(held.summary), supersedes, change } };
}

/** An ancestor that makes the token write a new version, above all that are known, whatever it holds. */
function outrankingMark({ newest, remembered }: View, { serial }: Token): Version {
  const known = [...remembered(), ...(newest ? [newest.stamp] : [])];
  return { clock: Math.max(Date.now(), ...known.map(timeOf)), writer: originOf(serial) };
}

/** The copies that a write may go on to overwrite: never a conflict's loser, nor data that it did not see. */
function superseded(view: View, { held }: Standing, isBehind: boolean): Version[] {
  const { newest, standings } = view;
  if (standings.length === 1) return [];
  const replaced =
    isBehind && !newest?.summary.deleted
      ? [held]
      : standings.map((each) => (each.state === 'conflicting' ? undefined : each.held));
  return replaced
    .flatMap((each) => (each ? lineageOf(each) : []))
    .filter((version) => !held || !covers(held.summary, version));
}

/** Unset when the expectation is already known to fail. */
function translateExpectation(
  { newest, standings }: View,
  through: Standing,
  expect: NonNullable<Change['expect']>,
): Mutation['expect'] {
  const isCurrent = !newest || through.state === 'current';
  if (expect === 'absent') {
    if (isCurrent) return { $case: 'expectAbsent', value: true };
    return newest.summary.deleted ? expectHeld(through.held?.summary) : undefined;
  }
  const stamp = parseTag(expect.version);
  // The token is asked even if our index disagrees, since another replica may have just written.
  if (isCurrent && stamp?.kind === 'sealed') {
    return { $case: 'expectVersion', value: stamp };
  }
  const matches = standings.some(
    (each) => each.state === 'current' && formatTag(each.held.stamp) === expect.version,
  );
  return matches ? expectHeld(through.held?.summary) : undefined;
}

function noEntrance({ device, path, standings }: View): Refused {
  const loser = standings.find(({ token, state }) => token.available && state === 'conflicting');
  if (loser) {
    const fix = resolveCommand(path, 'SERIAL');
    return refuse(
      'Stale',
      `A copy of ${path} on ${nameOf(loser.token)} awaits a decision. Make it first: ${fix}`,
    );
  }
  const away = standings.find(({ token }) => !token.available)?.token;
  const { policy, autoFailover } = device.resource.spec.mirroring;
  return refuse(
    'Unavailable',
    `Writes of ${path} go to ${away ? nameOf(away) : 'a token'}, which is away ` +
      `(mirroring.policy is ${policy}${autoFailover ? '' : ' and autoFailover is off'})`,
  );
}
