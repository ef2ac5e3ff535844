import { type Entry, Metadata, type Version } from '@hsm/protocol/secret';
import { describeError } from '@hsm/runtime/log';
import type { Holder } from '../mirroring/decide.ts';
import { nameOf } from '../mirroring/policy.ts';
import { versionOf } from '../mirroring/stamp.ts';
import { INDEX_LAG_MS, type Until } from './fleet-changes.ts';
import { select, servers, type View } from './select.ts';
import type { Values } from './values.ts';
import type { Lookup, SecretInfo, StoredSecret } from './vault.ts';
import { formatTag, type VersionTag } from './version-tag.ts';

const ATTEMPTS = 5;

/** A token that skipped versions, or was filled later, knows an older previous version or none. */
export function holderOfPrevious(view: View): Holder | undefined {
  const clockOf = ({ held }: Holder) => held.summary.previous?.clock ?? -1;
  const [holder] = servers(view).toSorted((a, b) => clockOf(b) - clockOf(a));
  return holder?.held.summary.previous && holder;
}

/** The index gives only a previous version's number, so a plain one is tagged by that alone. */
function previousTag(version: Version): VersionTag {
  if (version.writer !== 0) return formatTag({ kind: 'sealed', ...version });
  return formatTag({
    kind: 'plain',
    counter: version.clock,
    time: 0,
    timeIsBound: false,
    content: 0,
    origin: 0,
    copiedAt: 0,
  });
}

function infoOf(view: View, { token, held: { summary, stamp } }: Holder): SecretInfo {
  const previous = holderOfPrevious(view)?.held.summary.previous;
  return {
    path: summary.path,
    version: formatTag(stamp),
    previousVersion: previous && previousTag(previous),
    keys: summary.keys,
    metadata: summary.metadata ?? Metadata.create(),
    digest: summary.digest.toString('hex'),
    token: token.serial,
    conflict: view.standings.some(({ state }) => state === 'conflicting'),
  };
}

export function locate(view: View): Lookup<SecretInfo> {
  const selection = select(view);
  return selection.kind === 'found' ? { kind: 'found', secret: infoOf(view, selection.holder) } : selection;
}

/** `look` gives the path's state afresh, since it can change during a read. */
export async function read(look: () => View, values: Values, until: Until): Promise<Lookup<StoredSecret>> {
  let message = '';
  const failed = new Set<Holder['token']>();
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    const view = look();
    const selection = select(view);
    if (selection.kind !== 'found') return selection;
    const holders = view.device.resource.spec.mirroring.autoFailover ? servers(view) : [selection.holder];
    const holder = holders.find(({ token }) => !failed.has(token));
    if (!holder) break;

    const { token, held } = holder;
    try {
      const data = await values.get(token, held.summary);
      if (data) return { kind: 'found', secret: { ...infoOf(view, holder), data } };
      message = `${view.path} changed on ${nameOf(token)} while it was being read`;
      const hasMoved = () => token.index?.get(view.path) !== held.summary;
      if (!(await until(view.device.key, hasMoved, INDEX_LAG_MS))) failed.add(token);
    } catch (error) {
      message = `Reading ${nameOf(token)} failed: ${describeError(error)}`;
      failed.add(token);
    }
  }
  return { kind: 'unavailable', message };
}

export async function readPrevious(view: View, values: Values): Promise<Lookup<StoredSecret>> {
  const selection = select(view);
  if (selection.kind !== 'found') return selection;
  const holder = holderOfPrevious(view);
  const none = { kind: 'absent', tokens: [selection.holder.token.serial], complete: false } as const;
  if (!holder) return none;

  let entry: Entry | undefined;
  try {
    [entry] = await holder.token.read([view.path], { previous: true });
  } catch (error) {
    return {
      kind: 'unavailable',
      message: `Reading ${nameOf(holder.token)} failed: ${describeError(error)}`,
    };
  }
  if (!entry || entry.deleted) return none;
  const { data, metadata = Metadata.create() } = entry;
  return {
    kind: 'found',
    secret: {
      ...infoOf(view, holder),
      version: previousTag(versionOf(entry)),
      previousVersion: undefined,
      keys: [...data.keys()].toSorted(),
      digest: values.remember(data),
      metadata,
      data,
    },
  };
}
