import type { Device, Token } from '../fleet/fleet.ts';
import { isDamaged, type Standing, type Verdict } from './decide.ts';

export const approvedTokens = (device: Device): Token[] =>
  device.tokens.filter(({ trust }) => trust === 'approved');

export const syncSeconds = (device: Device): number => device.resource.spec.mirroring.syncInterval || 60;

/** Whether every path is to be copied to this token. */
export function isMirrored(device: Device, token: Token): boolean {
  const { policy, targetNodes = [], primaryNode } = device.resource.spec.mirroring;
  if (policy === 'None') return false;
  if (targetNodes.length === 0 || targetNodes.includes(token.node) || token.node === primaryNode) return true;
  return policy === 'ReadOnly' && token === approvedTokens(device)[0];
}

/** The tokens that a write of this path should reach. An unmirrored one must already have it. */
export function recipients(device: Device, { standings }: Verdict): Standing[] {
  return standings.filter(({ token, held }) => held || !token.index || isMirrored(device, token));
}

/** Whether writes may go through a token other than the first. */
export function writesFailOver(device: Device): boolean {
  const { policy, autoFailover } = device.resource.spec.mirroring;
  return autoFailover && policy !== 'ReadOnly';
}

export const isSound = (token: Token): boolean => token.available && !isDamaged(token);

/** Whether a token that is away has been so for the grace period. */
export const isOverdue = (device: Device, token: Token): boolean =>
  Date.now() - (token.unavailableSince ?? 0) >= device.gracePeriodMs;

export const isWritable = (token: Token): boolean => token.available && !token.status?.store?.readOnlyReason;

/** Whether copying the newest version here would add something and lose nothing. */
export const lacksNewest = ({ token, state }: Standing): boolean =>
  token.available && state !== 'current' && state !== 'conflicting';

export const nameOf = ({ serial, node }: Token): string => `token ${serial} on ${node}`;
