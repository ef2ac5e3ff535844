import { namesDevice } from '@hsm/api/names-device';
import { ApiError } from '@hsm/api/rest/api-error';
import type { Right } from '@hsm/api/rest/rights';
import type { Device } from '../fleet/fleet.ts';
import type { Scope } from './auth/permissions.ts';
import { doubtIn, isMissing } from './lookups.ts';
import type { Call } from './route.ts';

export type Some<Item> = readonly [Item, ...Item[]];

/** Every device, or those that the request names. It shows nothing until a right has been checked. */
export function namedDevices({ fleet, deviceName }: Call): Device[] {
  return fleet.devices().filter(({ resource }) => namesDevice(deviceName, resource));
}

export async function filterAsync<Item>(items: readonly Item[], keep: (item: Item) => Promise<boolean>) {
  const answers = await Promise.all(items.map(keep));
  return items.filter((_, index) => answers[index]);
}

/** Throws when the caller's rights leave nothing. That no device exists is told only to one who has the right. */
export async function requireSome<Item>(call: Call, items: readonly Item[], right: Right, path?: string) {
  if (items.length > 0) return items as Some<Item>;
  if (namedDevices(call).length > 0 || !(await call.permissions.holdsIn(call.config.namespace, right))) {
    throw call.permissions.forbidden(right, path);
  }
  throw call.deviceName
    ? new ApiError('device_not_found', 'No HSMDevice has that name. `kubectl hsm devices` lists them.')
    : new ApiError('no_agents', 'There is no HSMDevice yet. Create one to say which tokens to use.');
}

export async function permittedDevices(call: Call, right: Right, path?: string): Promise<Some<Device>> {
  const devices = await filterAsync(namedDevices(call), (device) =>
    call.permissions.mayUse(device, right, path),
  );
  return requireSome(call, devices, right, path);
}

/** The caller's scope on each device where it is not empty. */
export async function scopesOf(call: Call, right: Right): Promise<Scope[]> {
  const scopes = await Promise.all(namedDevices(call).map((device) => call.permissions.scope(device, right)));
  return scopes.filter(({ patterns }) => patterns.length > 0);
}

/** The first device that holds the path, as for an HSMSecret; failing that, one that cannot tell. */
export async function deviceToRead(call: Call, right: Right, path: string): Promise<Device> {
  const devices = await permittedDevices(call, right, path);
  const { holding, unsure } = survey(call, devices, path);
  return holding[0] ?? unsure[0] ?? devices[0];
}

/** The device that holds the path, or the first if none does. A change is never sent on a guess. */
export function deviceToWrite(call: Pick<Call, 'vault'>, devices: Some<Device>, path: string): Device {
  if (devices.length === 1) return devices[0];
  const { holding, unsure } = survey(call, devices, path);
  if (holding.length > 1) throw deviceRequired(`Several HSMDevices hold ${path}`, holding);
  if (holding[0]) return holding[0];
  if (unsure.length > 0) throw deviceRequired(`An HSMDevice that cannot be read may hold ${path}`, devices);
  return devices[0];
}

export function onlyDevice(devices: Some<Device>): Device {
  if (devices.length > 1) throw deviceRequired('There are several HSMDevices', devices);
  return devices[0];
}

export function isAvailable(device: Device): boolean {
  return device.tokens.some((token) => token.available);
}

export function unavailability({ key, problem }: Device): string {
  return `HSMDevice ${key} has no token available. ${problem?.message ?? ''}`.trim();
}

function survey({ vault }: Pick<Call, 'vault'>, devices: readonly Device[], path: string) {
  const { holding = [], unsure = [] } = Object.groupBy(devices, ({ key }) => {
    const lookup = vault.locate(key, path);
    if (lookup.kind === 'found') return 'holding';
    return isMissing(lookup) && !doubtIn(lookup) ? 'without' : 'unsure';
  });
  return { holding, unsure };
}

function deviceRequired(why: string, devices: readonly Device[]): ApiError {
  const keys = devices.map(({ key }) => key).join(', ');
  return new ApiError('device_required', `${why}. Choose one with --device or ?device=: ${keys}.`);
}
