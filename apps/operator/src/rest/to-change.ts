import { MAX_SECRET_BYTES } from '@hsm/api/limits';
import { keyProblem, pathProblem } from '@hsm/api/names';
import { ApiError } from '@hsm/api/rest/api-error';
import type { BatchChange, SecretMetadata } from '@hsm/api/rest/secret-schemas';
import { Metadata } from '@hsm/protocol/secret';
import type { Change } from '../vault/vault.ts';

type PutRequest = Extract<BatchChange, { action: 'replace' | 'merge' }>;

const invalid = (message: string) => new ApiError('invalid_secret', message);

/**
 * Turns a request into a change to the vault, or throws what is wrong with it. `stored` is unset for a new path.
 * Other tools store names that we would not, so those of a `restore`, and a path in use, are taken as they are.
 */
export function toChange(request: BatchChange, stored: SecretMetadata | undefined, restore: boolean): Change {
  const { path, ifVersion } = request;
  const expect = ifVersion === undefined ? undefined : { version: ifVersion };
  if (request.action === 'delete' || request.action === 'rollback') {
    return { path, expect, action: { kind: request.action } };
  }

  const problem = restore || stored ? undefined : pathProblem(path);
  if (problem) throw invalid(`The path is not allowed: ${problem}.`);
  const merge = request.action === 'merge';
  if (request.ifAbsent && (expect || (merge && request.ifExists))) {
    throw invalid(`${path}: ifAbsent cannot be combined with another condition.`);
  }
  const data = valuesOf(request, restore);
  const removeKeys = merge ? (request.removeKeys ?? []) : [];
  if (removeKeys.some((key) => data.has(key))) throw invalid(`${path}: a key is both set and removed.`);
  if (data.size + removeKeys.length === 0 && !(merge && request.metadata)) {
    throw invalid(`${path}: give at least one key, in data or binaryData.`);
  }
  const metadata = request.metadata && toMetadata({ ...(merge && stored), ...request.metadata });
  return {
    path,
    expect: request.ifAbsent ? 'absent' : expect,
    action: { kind: 'put', data, merge, removeKeys, metadata, restore },
  };
}

function valuesOf({ path, data = {}, binaryData = {} }: PutRequest, restore: boolean): Map<string, Buffer> {
  const values = new Map<string, Buffer>();
  let bytes = 0;
  for (const [entries, encoding] of [
    [data, 'utf8'],
    [binaryData, 'base64'],
  ] as const) {
    for (const [key, text] of Object.entries(entries)) {
      const problem = restore ? undefined : keyProblem(key);
      if (problem) throw invalid(`${path}: ${problem}.`);
      if (values.has(key)) throw invalid(`${path}: the key ${key} is in both data and binaryData.`);
      const value = Buffer.from(text, encoding);
      bytes += value.length;
      if (bytes > MAX_SECRET_BYTES) throw new ApiError('too_large', `${path}: a secret holds at most 1 MiB.`);
      values.set(key, value);
    }
  }
  return values;
}

function toMetadata({ labels = {}, ...texts }: SecretMetadata): Metadata {
  return Metadata.fromPartial({ ...texts, labels: new Map(Object.entries(labels)) });
}
