import type { DeviceOverview, Overview, TokenOverview } from '@hsm/api/rest/device-schemas';
import { fullness, NEARLY_FULL } from '@hsm/api/room';
import { count } from '../wording.ts';

/** One short line for each thing that a person should look at. */
export function concerns({ devices, notReady }: Overview): string[] {
  const lines = devices.flatMap(deviceConcerns);
  if (notReady.length > 0) lines.push(`${count(notReady.length, 'resource is', 'resources are')} not Ready`);
  return lines;
}

function deviceConcerns({ device, problem, tokens, mirror }: DeviceOverview): string[] {
  const lines = tokens.flatMap((token) =>
    tokenConcerns(token).map((text) => `Token ${token.serial} ${text}`),
  );
  if (problem) lines.unshift(`${device} has no token available`);
  if (mirror.differing > 0) lines.push(`Tokens differ on ${count(mirror.differing, 'secret')}`);
  if (mirror.errors.length > 0) lines.push(`Mirroring on ${device} has errors`);
  return lines;
}

function tokenConcerns(token: TokenOverview): string[] {
  if (token.trust === 'forgotten') return [];
  if (token.trust === 'waiting') return ['is waiting for approval'];
  return [
    !token.available && 'is not available',
    ['Low', 'Final'].includes(token.pinTries) && 'is short of PIN tries',
    token.damage.length > 0 && 'has unreadable objects',
    token.warnings.length > 0 && 'has a warning',
    (fullness(token) ?? 0) >= NEARLY_FULL && 'is nearly full',
  ].filter((text) => text !== false);
}
