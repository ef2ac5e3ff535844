import { MAX_PATH_LENGTH, MAX_SECRET_BYTES } from '@hsm/api/limits';
import { keyProblem, pathProblem } from '@hsm/api/names';
import { Metadata, Refusal, type Mutation, type Refused } from '@hsm/protocol/secret';
import type { PathState } from '../contents.ts';
import type { Content } from '../revision.ts';

/** Key names and metadata together. With the values, a secret stays under 1,000 chunks. */
const MAX_DESCRIPTION_BYTES = 256 * 1024;
const KEY_FRAME_BYTES = 8;
const MAX_HELD_PATH_BYTES = 2 * MAX_PATH_LENGTH;
/** Leaves room to count on without losing precision. */
const MAX_CLOCK = 2 ** 52;

export function refuse(reason: Refusal, message: string): Refused {
  return { reason, message };
}

/** Why a mutation makes no sense, whatever state its path is in. */
export function checkMutation({ path, change, supersedes }: Mutation, held?: PathState): Refused | undefined {
  const invalid = (message: string | undefined) => (message ? refuse(Refusal.INVALID, message) : undefined);
  if (!change) return invalid('the mutation names no change');
  const copy = change.$case === 'copy' ? change.value : undefined;
  const restores = change.$case === 'put' && change.value.restore;
  const badPath = held || copy || restores ? checkPathFits(path) : invalid(pathProblem(path));
  if (badPath) return badPath;

  const versions = [...supersedes, ...(copy?.ancestors ?? []), ...(copy?.version ? [copy.version] : [])];
  if (versions.some(({ clock }) => clock > MAX_CLOCK)) return invalid('a version is out of range');
  if (copy) {
    if (!copy.version) return invalid('a copy needs a version');
    if (copy.path !== '' && copy.path !== path) return invalid('the copy is of another path');
    if (copy.deleted !== (copy.data.size === 0)) return invalid('a copy has keys or is a tombstone');
  }
  if (change.$case !== 'put') return undefined;

  const { data, merge, removeKeys } = change.value;
  if (!merge && removeKeys.length > 0) return invalid('only a merge can remove keys');
  if (!merge && data.size === 0) return invalid('a secret needs at least one key');
  if (removeKeys.some((key) => data.has(key))) return invalid('a key cannot be both written and removed');
  if (restores) return undefined;
  const newKeys = [...data.keys()].filter((key) => !held?.current.data.has(key));
  return invalid(newKeys.map(keyProblem).find((problem) => problem !== undefined));
}

/** Plain objects can have any label, so a path that some token already holds need only fit a page. */
export function checkPathFits(path: string): Refused | undefined {
  if (path !== '' && Buffer.byteLength(path) <= MAX_HELD_PATH_BYTES) return undefined;
  return refuse(Refusal.INVALID, `a path has 1 to ${MAX_PATH_LENGTH} characters`);
}

export function checkSize({ data, metadata }: Content): Refused | undefined {
  let values = 0;
  let description = Metadata.encode(metadata).finish().length;
  for (const [key, value] of data) {
    values += value.length;
    description += Buffer.byteLength(key) + KEY_FRAME_BYTES;
  }
  const tooLarge = (what: string, size: number, limit: number) =>
    size > limit
      ? refuse(Refusal.TOO_LARGE, `${what} come to ${size} bytes, and the limit is ${limit}`)
      : undefined;
  return (
    tooLarge("the secret's values", values, MAX_SECRET_BYTES) ??
    tooLarge("the secret's key names and metadata", description, MAX_DESCRIPTION_BYTES)
  );
}
