import type { DeviceOverview, TokenOverview } from '@hsm/api/rest/device-schemas';
import { fullness } from '@hsm/api/room';
import { note, say, table } from '@hsm/terminal/output';

function tokenState({ trust, state }: TokenOverview): string {
  return { approved: state, waiting: 'Waiting', forgotten: 'Forgotten' }[trust];
}

/** One row for each token, then whatever is wrong with each. */
export function printTokens(devices: readonly DeviceOverview[], { detailed = false } = {}): void {
  if (devices.length === 0) return note('There is no HSMDevice that you may see. Run kubectl hsm doctor.');
  const several = devices.length > 1 || detailed;
  const rows = devices.flatMap(({ device, tokens }) =>
    tokens.map((token) => [
      ...(several ? [device] : []),
      token.serial,
      token.node,
      tokenState(token),
      token.role,
      token.secrets,
      roomLeft(token),
      token.pinTries,
      ...(detailed
        ? [token.firmwareVersion, token.label, `${token.manufacturer} ${token.model}`.trim()]
        : []),
    ]),
  );
  const header = ['TOKEN', 'NODE', 'STATE', 'ROLE', 'SECRETS', 'ROOM LEFT', 'PIN TRIES'];
  if (several) header.unshift('DEVICE');
  if (detailed) header.push('FIRMWARE', 'LABEL', 'MODEL');
  if (rows.length > 0) say(table([header, ...rows]));

  const remarks = devices.flatMap(({ device, problem, tokens }) => {
    const ofTokens = tokens.flatMap((token) => tokenRemarks(token).map((text) => `${token.serial}: ${text}`));
    return ofTokens.length === 0 && problem ? [`${device}: ${problem.message}`] : ofTokens;
  });
  if (remarks.length > 0) say(`${rows.length > 0 ? '\n' : ''}${remarks.join('\n')}`);
}

export function roomLeft(token: TokenOverview): string | undefined {
  const used = fullness(token);
  return used === undefined ? token.room && 'unlimited' : `${Math.floor(100 * (1 - used))}%`;
}

function tokenRemarks({ available, message, readOnlyReason, damage, warnings }: TokenOverview): string[] {
  return [...new Set([available ? '' : message, readOnlyReason ?? '', ...damage, ...warnings])].filter(
    Boolean,
  );
}
