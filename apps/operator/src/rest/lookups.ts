import { ApiError, type ErrorCode } from '@hsm/api/rest/api-error';
import type { SecretMetadata } from '@hsm/api/rest/secret-schemas';
import type { EncodedValues } from '@hsm/api/rest/values';
import type { Metadata } from '@hsm/protocol/secret';
import type { Device } from '../fleet/fleet.ts';
import type { Lookup, Vault } from '../vault/vault.ts';

const UNKNOWN_CODES = {
  stale: 'device_stale',
  unreadable: 'secret_unreadable',
  unavailable: 'no_agents',
} as const;

/** Whether the tokens in reach answered and said that the path holds no secret. */
export function isMissing(lookup: Lookup<unknown>) {
  return lookup.kind === 'absent' || lookup.kind === 'deleted';
}

/** The paths that hold a secret or may do so, sorted. */
export function heldPaths(vault: Vault, { key }: Device): string[] {
  return vault.paths(key).filter((path) => !isMissing(vault.locate(key, path)));
}

/** The error to give in place of "not there", while a token that is away may have the path. */
export function doubtIn(lookup: Lookup<unknown>): ApiError | undefined {
  return lookup.kind === 'absent' && lookup.doubt ? new ApiError('no_agents', lookup.doubt) : undefined;
}

export function notFound(
  lookup: Lookup<unknown>,
  path: string,
  code: ErrorCode = 'secret_not_found',
): ApiError {
  return doubtIn(lookup) ?? new ApiError(code, `There is no secret at ${path}.`);
}

/** The secret, or an error that never takes "could not tell" for "not there". */
export function found<Secret>(
  lookup: Lookup<Secret>,
  path: string,
  missingCode: ErrorCode = 'secret_not_found',
): Secret {
  if (lookup.kind === 'found') return lookup.secret;
  if (isMissing(lookup)) throw notFound(lookup, path, missingCode);
  throw new ApiError(UNKNOWN_CODES[lookup.kind], lookup.message);
}

/** Leaves out empty fields, as the predecessor did. */
export function showMetadata({ labels, ...texts }: Metadata): SecretMetadata {
  return {
    ...Object.fromEntries(Object.entries(texts).filter(([, text]) => text !== '')),
    ...(labels.size > 0 && { labels: Object.fromEntries(labels) }),
  };
}

export function showValues(data: Iterable<readonly [string, Buffer]>): EncodedValues {
  return Object.fromEntries(Array.from(data, ([key, value]) => [key, value.toString('base64')]));
}
