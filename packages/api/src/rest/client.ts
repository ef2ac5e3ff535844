// Only types come from the schemas, which keeps zod out of the console and the plugin.
import { MAX_REQUEST_BYTES } from '../limits.ts';
import { ApiError, ApiUnreachable, type ErrorCode, requestTooLarge } from './api-error.ts';
import type * as devices from './device-schemas.ts';
import type * as secrets from './secret-schemas.ts';

/** As much of `fetch` as the client uses, so that a tunnel can stand in for it. */
export type Fetch = (
  url: string,
  request: { method: string; headers: Record<string, string>; body?: string },
) => Promise<{ status: number; text(): Promise<string> }>;

interface ClientOptions {
  /** Where the operator listens, such as `http://127.0.0.1:8090`. Empty for the page's own origin. */
  readonly baseUrl: string;
  /** A Kubernetes bearer token, asked for before each request. */
  readonly token: () => string | Promise<string>;
  /** An HSMDevice, as `name` or `namespace/name`. Without one, the operator chooses by path. */
  readonly device?: string | undefined;
  readonly fetch?: Fetch;
}

type Query = Record<string, string | boolean | undefined>;
type Envelope<Data> =
  | { success: true; data: Data }
  | { success: false; error: { code: ErrorCode; message: string } };
type Condition = { ifVersion?: string | undefined };

export type Client = ReturnType<typeof createClient>;

/** Every method throws `ApiError` for a refusal and `ApiUnreachable` when no answer came. */
export function createClient(options: ClientOptions) {
  const send: Fetch = options.fetch ?? ((url, request) => fetch(url, request));

  async function call<Data>(method: string, route: string, input: { query?: Query; body?: object } = {}) {
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries({ device: options.device, ...input.query })) {
      if (value !== undefined) query.set(name, String(value));
    }
    const url = `${options.baseUrl}/api/v1${route}${query.size > 0 ? `?${query.toString()}` : ''}`;
    const headers: Record<string, string> = {};
    if (route !== '/health') headers.authorization = `Bearer ${await options.token()}`;
    const body = input.body && JSON.stringify(input.body);
    if (body) headers['content-type'] = 'application/json';
    // The server hangs up on an oversize body, which could pass for a lost connection.
    if (body && new Blob([body]).size > MAX_REQUEST_BYTES) throw requestTooLarge();

    let text: string;
    try {
      const response = await send(url, { method, headers, body });
      text = await response.text();
    } catch (cause) {
      throw new ApiUnreachable('The operator did not answer.', { cause });
    }
    const envelope = parseEnvelope<Data>(text);
    if (!envelope.success) throw new ApiError(envelope.error.code, envelope.error.message);
    return envelope.data;
  }

  return {
    health: () => call<devices.Health>('GET', '/health'),
    whoami: () => call<devices.Caller>('GET', '/auth/whoami'),

    listSecrets: (query: { prefix?: string | undefined; details?: boolean } = {}) =>
      call<secrets.SecretList>('GET', '/hsm/secrets', { query }),
    /** Keys, metadata, copies, users and the caller's rights; never a value. */
    describeSecret: async (path: string) => call<secrets.SecretDetails>('GET', `${secret(path)}/details`),
    history: async (path: string) => call<secrets.SecretHistory>('GET', `${secret(path)}/history`),
    readSecret: async (
      path: string,
      query: { key?: string | undefined; previous?: boolean; token?: string | undefined } = {},
    ) => call<secrets.SecretValues>('GET', secret(path), { query }),

    replaceSecret: async (path: string, body: secrets.ReplaceRequest) =>
      call<secrets.Written>('PUT', secret(path), { body }),
    /** Sets and removes the named keys and keeps the others. It creates the secret unless `ifExists`. */
    mergeSecret: async (path: string, body: secrets.MergeRequest) =>
      call<secrets.Written>('PATCH', secret(path), { body }),
    deleteSecret: async (path: string, query: Condition = {}) =>
      call<secrets.Deleted>('DELETE', secret(path), { query }),
    rollback: async (path: string, body: Condition = {}) =>
      call<secrets.Written>('POST', `${secret(path)}/rollback`, { body }),
    /** Makes one token's copy the newest: settles a conflict, or accepts a stale copy. */
    keepCopy: async (path: string, token: string) =>
      call<secrets.Written>('POST', `${secret(path)}/keep`, { body: { token } }),
    /** Nothing is written if any change is malformed or forbidden. After that, each stands alone. */
    batch: (changes: readonly secrets.BatchChange[]) =>
      call<secrets.BatchResult>('POST', '/hsm/batch', { body: { changes } }),

    async *exportSecrets(query: { prefix?: string | undefined } = {}): AsyncGenerator<secrets.ExportPage> {
      let after: string | undefined;
      do {
        const page = await call<secrets.ExportPage>('GET', '/hsm/export', { query: { ...query, after } });
        yield page;
        after = page.next;
      } while (after !== undefined);
    },
    /** A batch of replacements, under the right to restore. */
    restore: (changes: readonly secrets.BatchChange[]) =>
      call<secrets.BatchResult>('POST', '/hsm/restore', { body: { changes } }),

    overview: () => call<devices.Overview>('GET', '/hsm/overview'),
    /** Tokens and mirror status. */
    devices: () => call<devices.DeviceList>('GET', '/hsm/devices'),
    tokenAvailability: () => call<devices.TokenAvailability>('GET', '/hsm/status'),
    tokenInfo: () => call<devices.TokenInfo>('GET', '/hsm/info'),

    /** Resolves when the tokens have been compared. `force` first reads each afresh. */
    syncMirrors: (body: { force?: boolean } = {}) =>
      call<devices.MirrorSyncResult>('POST', '/hsm/mirror/sync', { body: { ...body, wait: true } }),
    actOnToken: (serial: string, action: devices.TokenAction) =>
      call<devices.TokenChanged>('POST', `${token(serial)}/${action}`),
    provision: (serial: string) => call<devices.Provisioned>('POST', `${token(serial)}/provision`),
    unblock: (serial: string, body: { soPin?: string | undefined } = {}) =>
      call<devices.TokenChanged>('POST', `${token(serial)}/unblock`, { body }),
    rotatePin: (body: { old_pin: string; new_pin: string; dry_run?: boolean }) =>
      call<devices.PinChangeResult>('POST', '/hsm/change-pin', { body }),
  };
}

function secret(path: string): string {
  // URL parsers would fold these into another route.
  if (/^\.{0,2}$/.test(path)) throw new ApiError('missing_path', `"${path}" is not a secret's path.`);
  return `/hsm/secrets/${encodeURIComponent(path)}`;
}

function token(serial: string): string {
  return `/hsm/tokens/${encodeURIComponent(serial)}`;
}

function parseEnvelope<Data>(text: string): Envelope<Data> {
  try {
    const envelope = JSON.parse(text) as Envelope<Data>;
    if (envelope.success || envelope.error.code) return envelope;
  } catch {
    // The parser's error is dropped, since it quotes text that may hold a value.
  }
  throw new ApiUnreachable('The answer did not come from the operator, or was cut short.');
}
