import { accessDeniedMessage, mayAccess, type AccessRequest } from '@hsm/api/access';
import { namesDevice } from '@hsm/api/names-device';
import type { Device } from '../fleet/fleet.ts';
import { resolveCommand } from '../vault/select.ts';
import type { Lookup, Vault, WriteResult } from '../vault/vault.ts';
import { verdict, type Verdict } from './verdict.ts';

export interface DeviceRequest extends AccessRequest {
  /** `spec.device`. */
  readonly named: string | undefined;
  /** The device that the resource has used before. */
  readonly used: string | undefined;
  /** It needs no rule of the device's. */
  readonly exempt?: boolean;
}

export function accessDenial(device: Device, request: DeviceRequest): Verdict | undefined {
  if (request.exempt || mayAccess(device.resource, request)) return undefined;
  return verdict('AccessDenied', accessDeniedMessage(device.resource, request));
}

/** The device that serves a request. No device is asked about a path that the requester may not use. */
export function chooseDevice(
  devices: readonly Device[],
  vault: Pick<Vault, 'locate'>,
  request: DeviceRequest,
): Device | Verdict {
  const { named, used, path } = request;
  const matching = devices.filter(({ resource }) => namesDevice(named, resource));
  const kept = matching.filter(({ key }) => key === used);
  const candidates = kept.length > 0 || (used && !named) ? kept : matching;
  const [first] = candidates;
  if (!first) {
    const wanted = named ?? used;
    const message = wanted
      ? `There is no HSMDevice ${wanted}. Create it, or name another in spec.device.`
      : "There is no HSMDevice yet. Create one in the operator's namespace.";
    return verdict('DeviceUnavailable', message);
  }

  const permitted = candidates.filter((device) => !accessDenial(device, request));
  if (permitted.length <= 1) return permitted[0] ?? accessDenial(first, request) ?? first;
  const lacksPath = (device: Device) => {
    const lookup = vault.locate(device.key, path);
    return lookup.kind === 'deleted' || (lookup.kind === 'absent' && lookup.complete);
  };
  return (
    // The choice lasts, so it must not depend on which agent happens to answer first.
    permitted.find((device) => !device.settled || vault.locate(device.key, path).kind === 'found') ??
    permitted.find((device) => !lacksPath(device)) ??
    permitted[0] ??
    first
  );
}

export function staleVerdict(path: string, token = 'SERIAL'): Verdict {
  return verdict(
    'DeviceStale',
    `Only an older copy of ${path} is in reach. Plug in the token with the newer one, ` +
      `or accept this one with: ${resolveCommand(path, token)}`,
  );
}

/** Why a path cannot be served. */
export function verdictOnMiss(
  device: Device,
  path: string,
  lookup: Exclude<Lookup<unknown>, { kind: 'found' }>,
): Verdict {
  if (lookup.kind === 'stale') return verdict('DeviceStale', lookup.message);
  if (lookup.kind === 'unreadable') return verdict('SecretUnreadable', lookup.message);
  if (lookup.kind === 'unavailable') return verdict('DeviceUnavailable', lookup.message);
  if (!device.settled) return notEveryTokenAnswered(device);
  if (lookup.kind === 'absent' && lookup.doubt)
    return verdict('DeviceUnavailable', lookup.doubt, { retry: true });
  return verdict(
    'SecretNotFound',
    `HSMDevice ${device.key} has no secret at ${path}. Store it with kubectl hsm create.`,
  );
}

/** Whether what `locate` says of a path is all there is to know: no token that is away could say otherwise. */
export function everyTokenAnswered(device: Device, vault: Pick<Vault, 'copies'>, path: string): boolean {
  return (
    device.settled && vault.copies(device.key, path).every((copy) => copy.online && copy.state !== 'unknown')
  );
}

export function notEveryTokenAnswered(device: Device): Verdict {
  return verdict(
    'DeviceUnavailable',
    `Waiting for every approved token of HSMDevice ${device.key} to answer. ` +
      'Plug in any that is away, or retire it with kubectl hsm devices forget.',
  );
}

/** Why the token did not take a write. */
export function verdictOnRefusal(result: Extract<WriteResult, { kind: 'refused' }> | undefined): Verdict {
  const { reason, message } = result ?? { reason: 'Unavailable', message: 'The token did not answer.' };
  if (reason === 'Unavailable') return verdict('DeviceUnavailable', message, { retry: true });
  if (reason === 'VersionConflict') return verdict('SyncFailed', message, { retry: true });
  // Room can be freed without this path changing.
  return verdict('WriteRefused', message, { retry: reason === 'NoRoom' });
}
