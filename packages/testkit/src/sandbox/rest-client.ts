import { type Client, createClient } from '@hsm/api/rest/client';
import type { Sandbox } from './sandbox.ts';

export interface RestClientOptions {
  /** From 0. */
  replica?: number;
  /** By default the administrator's. */
  token?: string;
  device?: string;
}

/** A client of one operator's REST API. */
export function restClient(
  sandbox: Pick<Sandbox, 'operators' | 'token'>,
  { replica = 0, token = sandbox.token, device }: RestClientOptions = {},
): Client {
  const operator = sandbox.operators[replica];
  if (!operator) throw new Error(`The sandbox has no replica ${replica}`);
  return createClient({ baseUrl: operator.apiUrl, token: () => token, device });
}
