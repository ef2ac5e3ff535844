import { ApiError, type ErrorCode } from '@hsm/api/rest/api-error';
import type { Right } from '@hsm/api/rest/rights';
import type { BatchChange, Written } from '@hsm/api/rest/secret-schemas';
import type { Device } from '../fleet/fleet.ts';
import type { Change, WriteRefusal, WriteResult } from '../vault/vault.ts';
import type { Scope } from './auth/permissions.ts';
import { deviceToWrite, filterAsync, namedDevices, requireSome } from './choose-device.ts';
import { doubtIn, isMissing, notFound, showMetadata } from './lookups.ts';
import type { Call } from './route.ts';
import { toChange } from './to-change.ts';

export type Outcome = Written | ApiError;

/** Whether the caller holds a right on a path. */
export type Check = (device: Device, right: Right, path: string) => Promise<boolean>;

interface Plan {
  readonly device: Device;
  readonly change: Change;
}

const REFUSAL_CODES: Record<WriteRefusal, ErrorCode> = {
  Invalid: 'invalid_secret',
  TooLarge: 'too_large',
  VersionConflict: 'version_conflict',
  NotFound: 'secret_not_found',
  NoRoom: 'no_room',
  ReadOnly: 'read_only',
  Stale: 'device_stale',
  Unreadable: 'secret_unreadable',
  Unavailable: 'no_agents',
};

/** Works out each scope once, which suits many paths. */
export function checkByScope({ permissions }: Call): Check {
  const scopes = new Map<string, Promise<Scope>>();
  return async (device, right, path) => {
    const key = `${right} ${device.key}`;
    const scope = scopes.get(key) ?? permissions.scope(device, right);
    scopes.set(key, scope);
    return (await scope).covers(path);
  };
}

export async function writeOne(call: Call, request: BatchChange): Promise<Written> {
  const [outcome] = await writeAll(call, [request], (...question) => call.permissions.mayUse(...question));
  if (!outcome || outcome instanceof ApiError) throw outcome;
  return outcome;
}

/** Throws, with nothing written, if any request is malformed or forbidden. After that, each stands alone. */
export async function writeAll(
  call: Call,
  requests: readonly BatchChange[],
  may: Check,
  restore = false,
): Promise<Outcome[]> {
  const outcomes = new Map<string, Outcome | undefined>();
  const plans: Plan[] = [];
  for (const request of requests) {
    const step = await plan(call, request, may, restore).catch((error: unknown) => {
      if (error instanceof ApiError) call.audit({ path: request.path, outcome: error.code });
      throw error;
    });
    if (outcomes.has(request.path)) {
      throw new ApiError('invalid_request', `${request.path} is in the batch twice. Combine the two.`);
    }
    outcomes.set(request.path, step instanceof ApiError ? step : undefined);
    if (!(step instanceof ApiError)) plans.push(step);
  }

  for (const [device, group] of Map.groupBy(plans, (step) => step.device.key)) {
    const changes = group.map(({ change }) => change);
    const results = await call.vault.write(device, changes);
    for (const [index, { path }] of changes.entries()) {
      const result = results[index];
      outcomes.set(path, result && toOutcome(call, device, path, result));
    }
  }
  return Array.from(
    outcomes,
    ([path, outcome]) => outcome ?? new ApiError('write_failed', `${path}: no reply.`),
  );
}

/** Also makes the audit line, since this is where the fate of each path is known. */
export function toOutcome(call: Call, device: string, path: string, result: WriteResult): Outcome {
  if (result.kind === 'refused') {
    const lookup = result.reason === 'NotFound' ? call.vault.locate(device, path) : undefined;
    // The other thing that a write can fail to find is a key to remove, or a previous version.
    const code = lookup?.kind === 'found' ? 'key_not_found' : REFUSAL_CODES[result.reason];
    const error = (lookup && doubtIn(lookup)) ?? new ApiError(code, result.message);
    call.audit({ device, path, outcome: error.code });
    return error;
  }
  const { version, changed, keys, tokens, missed } = result;
  call.audit({ device, path, version });
  return { path, device, keys: keys.length, version, changed, tokens: [...tokens], missed: [...missed] };
}

async function plan(
  call: Call,
  request: BatchChange,
  may: Check,
  restore: boolean,
): Promise<Plan | ApiError> {
  const { path } = request;
  const [first, second] = rightsFor(request);
  const permitted = await filterAsync(
    namedDevices(call),
    async (device) => (await may(device, first, path)) || (!!second && may(device, second, path)),
  );
  const device = deviceToWrite(call, await requireSome(call, permitted, first, path), path);
  // Neither a write that changes nothing, nor what a rollback finds, may confirm a guess at the values.
  const blind = request.action !== 'delete' && !(await may(device, 'read', path));
  if (blind && request.action === 'rollback') throw call.permissions.forbidden('read', path);
  const lookup = call.vault.locate(device.key, path);
  const stored = lookup.kind === 'found' ? showMetadata(lookup.secret.metadata) : undefined;
  const change = { ...toChange(request, stored, restore), blind };

  if (isMissing(lookup) && request.action === 'merge' && request.ifExists) {
    const error = notFound(lookup, path);
    call.audit({ device: device.key, path, outcome: error.code });
    return error;
  }
  const emptied = lookup.kind === 'found' && removesEveryKey(change, lookup.secret.keys);
  if (emptied && !(await may(device, 'delete', path))) throw call.permissions.forbidden('delete', path);
  if (!second) return { device, change };
  if (isMissing(lookup) && !(await may(device, 'create', path)))
    throw call.permissions.forbidden('create', path);
  if (await may(device, 'update', path)) return { device, change };
  if (lookup.kind === 'found') throw call.permissions.forbidden('update', path);
  // The token has the last word, in case another writer gets there first.
  return { device, change: { ...change, expect: 'absent' } };
}

function removesEveryKey({ action }: Change, keys: readonly string[]): boolean {
  if (action.kind !== 'put' || action.data.size > 0) return false;
  return new Set(keys).isSubsetOf(new Set(action.removeKeys));
}

/** With two, the one that is needed depends on whether the path holds a secret. */
function rightsFor(request: BatchChange): [Right] | ['update', 'create'] {
  if (request.action === 'delete') return ['delete'];
  if (request.action === 'rollback' || request.ifVersion !== undefined) return ['update'];
  return request.ifAbsent ? ['create'] : ['update', 'create'];
}
