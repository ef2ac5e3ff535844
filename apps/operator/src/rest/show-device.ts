import type { DeviceOverview, TokenOverview } from '@hsm/api/rest/device-schemas';
import type { SecretCopy } from '@hsm/api/rest/secret-schemas';
import { TokenState } from '@hsm/protocol/agent';
import { PIN_TRIES, roleOf } from '../controllers/hsm-device/pool-status.ts';
import type { Device, Token } from '../fleet/fleet.ts';
import { approvedTokens } from '../mirroring/policy.ts';
import type { Copy, MirrorReport, Vault } from '../vault/vault.ts';
import type { Scope } from './auth/permissions.ts';
import { isAvailable, unavailability } from './choose-device.ts';
import { heldPaths } from './lookups.ts';

const STATES: Partial<Record<TokenState, TokenOverview['state']>> = {
  [TokenState.READY]: 'Ready',
  [TokenState.NEEDS_LOGIN]: 'NeedsLogin',
  [TokenState.PIN_REJECTED]: 'PinRejected',
  [TokenState.LOCKED]: 'Locked',
  [TokenState.BLANK]: 'Blank',
};

type Screen = (messages: readonly string[], noun: string) => string[];

export function showDevice(vault: Vault, device: Device, listable: Scope): DeviceOverview {
  const report = vault.mirrorReport(device.key);
  const { policy, primary, differences, errors, lastSyncTime } = report;
  // The tokens' own messages name paths.
  const screen: Screen = (messages, noun) =>
    listable.patterns.includes('*') || messages.length === 0
      ? [...messages]
      : [`There are ${noun}, shown only to those who may list every path.`];
  return {
    device: device.key,
    problem: device.problem,
    secrets: heldPaths(vault, device).length,
    tokens: device.tokens.map((token) => showToken(token, report, screen)),
    mirror: {
      policy,
      primary,
      differing: differences.length,
      differences: differences
        .filter(({ path }) => listable.covers(path))
        .map(({ path, copies }) => ({ path, copies: copies.map(showCopy) })),
      errors: screen(errors, 'mirroring errors'),
      lastSyncTime,
    },
  };
}

export function showCopy({ token, node, online, state, version, deleted }: Copy): SecretCopy {
  return { token, node, online, state, version, deleted };
}

/** Why the device may hold secrets that its list of paths lacks. */
export function gapsIn(device: Device): string[] {
  if (!isAvailable(device)) return [unavailability(device)];
  return approvedTokens(device).flatMap(({ serial, index, status }) => {
    if (!index) return `Token ${serial} is not available, and may hold secrets that the others lack.`;
    return status?.store?.damage.length
      ? `Token ${serial} has unreadable objects, which may hide secrets.`
      : [];
  });
}

function showToken(token: Token, report: MirrorReport, screen: Screen): TokenOverview {
  const { serial, node, trust, available, status, index } = token;
  const store = status?.store;
  return {
    serial,
    node,
    trust,
    available,
    state: status ? (STATES[status.state] ?? 'Faulty') : 'Absent',
    role: available ? roleOf(serial, report) : undefined,
    message: token.problem?.message ?? '',
    pinTries: (status && PIN_TRIES[status.pinTries]) ?? 'Unknown',
    label: status?.label ?? '',
    manufacturer: status?.manufacturer ?? '',
    model: status?.model ?? '',
    firmwareVersion: status?.firmwareVersion ?? '',
    secrets: index?.values().reduce((sum, { deleted }) => sum + Number(!deleted), 0),
    room: store?.room,
    readOnlyReason: store?.readOnlyReason || undefined,
    damage: screen(
      store?.damage.map(({ label, message }) => `${label}: ${message}`) ?? [],
      'damaged objects',
    ),
    warnings: screen(store?.warnings ?? [], 'warnings'),
  };
}
