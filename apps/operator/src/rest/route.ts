import type { ErrorCode } from '@hsm/api/rest/api-error';
import type * as z from 'zod';
import type { Permissions } from './auth/permissions.ts';
import type { Services } from './services.ts';

/** One line of the audit log, less who asked. Never a value or a PIN. */
export interface AuditEntry {
  path?: string;
  key?: string;
  device?: string;
  serial?: string;
  version?: string;
  /** An error code, where one part of a request failed. */
  outcome?: string;
}

/** One authenticated request. */
export interface Call extends Services {
  readonly permissions: Permissions;
  /** The `device` query parameter. */
  readonly deviceName: string | undefined;
  /** Adds a line to the audit log. A request that adds none gets one made from its URL. */
  readonly audit: (entry: AuditEntry) => void;
  /** Answers 206: some tokens did not take the change. */
  readonly partly: () => void;
}

interface Input<Params, Query, Body> {
  readonly params: Params;
  readonly query: Query;
  readonly body: Body;
}

interface Description<Params, Query, Body, Data> {
  /** Names the operation in OpenAPI and in the audit log. */
  readonly name: string;
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly url: string;
  readonly summary: string;
  readonly params?: z.ZodType<Params>;
  readonly query?: z.ZodObject & z.ZodType<Query>;
  readonly body?: z.ZodType<Body>;
  readonly response: z.ZodType<Data>;
  readonly status?: 201;
  /** Replies without the envelope. */
  readonly bare?: true;
  /** The predecessor's codes, where it had its own for this route. */
  readonly codes?: Partial<Record<'malformed' | 'refusal' | 'fault', ErrorCode>>;
  /** Consoles poll it and it shows no value, so a success is audited only at debug level. */
  readonly quiet?: true;
}

type Handler<Context, In, Data> = (context: Context, input: In) => Promise<NoInfer<Data>>;

export type Route<Params = unknown, Query = unknown, Body = unknown, Data = unknown> = Description<
  Params,
  Query,
  Body,
  Data
> &
  (
    | { readonly open?: undefined; readonly handle: Handler<Call, Input<Params, Query, Body>, Data> }
    // Served without a bearer token.
    | { readonly open: true; readonly handle: Handler<Services, Input<Params, Query, Body>, Data> }
  );

/** Checks a handler against its schemas, then forgets the types so that routes fit in one list. */
export function route<Params, Query, Body, Data>(definition: Route<Params, Query, Body, Data>): Route {
  return definition as Route;
}
