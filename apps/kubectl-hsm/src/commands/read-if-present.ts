import { hasCode } from '@hsm/api/rest/api-error';
import type { Client } from '@hsm/api/rest/client';
import { decodeValues } from '@hsm/api/rest/values';

export interface Stored {
  /** Unset when the path holds something that cannot be read. */
  readonly version: string | undefined;
  readonly data: ReadonlyMap<string, Uint8Array>;
}

/** `undefined` only when the operator knows the path to be absent. */
export async function readIfPresent(client: Client, path: string): Promise<Stored | undefined> {
  try {
    const { version, data } = await client.readSecret(path);
    return { version, data: decodeValues(data) };
  } catch (error) {
    if (hasCode(error, 'secret_not_found')) return undefined;
    throw error;
  }
}
