import { isDeepStrictEqual } from 'node:util';
import type { HSMPool, PoolToken, ReportingPod } from '@hsm/api/resources/hsm-pool';
import { PinTries } from '@hsm/protocol/agent';
import type { Room } from '@hsm/protocol/secret';
import type { Notice } from '@hsm/runtime/events';
import { statusFor, timestamp } from '@hsm/runtime/status';
import type { Agent } from '../../fleet/agents.ts';
import type { Token } from '../../fleet/fleet.ts';
import type { LiveDevice } from '../../fleet/live-device.ts';
import { isFleeting } from '../../fleet/problem.ts';
import type { MirrorReport } from '../../vault/vault.ts';
import { deviceOutcome } from './device-status.ts';

type PoolStatus = HSMPool['status'];

const TRUST = { approved: 'Approved', waiting: 'Waiting', forgotten: 'Forgotten' } as const;
export const PIN_TRIES = {
  [PinTries.UNSPECIFIED]: undefined,
  [PinTries.FULL]: 'Full',
  [PinTries.LOW]: 'Low',
  [PinTries.FINAL]: 'Final',
  [PinTries.NONE]: 'None',
} as const;
const MAX_NOTES = 10;

const unlessEmpty = (notes: readonly string[]) => (notes.length > 0 ? notes.slice(0, MAX_NOTES) : undefined);

/** A time moves only with what it dates, so that nothing is written at rest or after a restart. */
function dated<T extends object, Field extends string>(
  value: T,
  field: Field,
  old: Partial<Record<Field, string>> | undefined,
  now: string,
) {
  const kept = { ...value, [field]: old?.[field] };
  const isSame = isDeepStrictEqual(JSON.parse(JSON.stringify(kept)), old);
  return (isSame ? kept : { ...value, [field]: now }) as T & Record<Field, string>;
}

export function poolStatus(
  pool: HSMPool,
  device: LiveDevice,
  report: MirrorReport,
  date: Date,
): { status: PoolStatus; graceLeftMs: number } {
  const now = timestamp(date);
  const old = pool.status;
  const lastSyncTime = report.lastSyncTime
    ? timestamp(new Date(report.lastSyncTime))
    : old.mirroring?.lastSyncTime;
  const resourceName = `hsm.j5t.io/${device.resource.spec.deviceType.toLowerCase()}`;
  const tokens = device.tokens.map((token): PoolToken => {
    const before = old.aggregatedDevices?.find(({ serialNumber }) => serialNumber === token.serial);
    const lastSeen = (before?.available === token.available && before.lastSeen) || now;
    return { ...describeToken(token), ...describeRole(token, report, lastSyncTime), resourceName, lastSeen };
  });
  const pods = device.facts.agents.map((agent) => {
    const before = old.reportingPods?.find(({ podName }) => podName === agent.podName);
    return dated(describeAgent(agent, device), 'lastReportTime', before, now);
  });

  const graceLeft = (since = now) => Date.parse(since) + device.gracePeriodMs - date.getTime();
  const waits = [
    ...tokens
      .filter(({ trust, available }) => trust === 'Approved' && !available)
      .map(({ health = '', lastSeen }) => (PASSING.includes(health) ? graceLeft(lastSeen) : 0)),
    ...pods
      .filter(({ error }) => error)
      .map(({ fresh, lastReportTime }) => (fresh ? 0 : graceLeft(lastReportTime))),
  ];
  const status = {
    ...statusFor(pool, deviceOutcome(device)),
    phase: phaseOf(
      device,
      waits.some((ms) => ms <= 0),
    ),
    totalDevices: tokens.filter(({ trust }) => trust !== 'Forgotten').length,
    availableDevices: tokens.filter(({ available }) => available).length,
    expectedPods: pods.length,
    aggregatedDevices: tokens,
    reportingPods: pods,
    mirroring: { ...describeMirroring(old, tokens, report), lastSyncTime },
  };
  return {
    status: dated(status, 'lastAggregationTime', old, now),
    graceLeftMs: Math.min(...waits.filter((ms) => ms > 0)),
  };
}

/** What a replug or a restart looks like, and so what the grace period covers. */
const PASSING = ['TokenAbsent', 'AgentUnreachable', 'Discovering', 'Opening'];

function phaseOf(device: LiveDevice, isAnyMissing: boolean): PoolStatus['phase'] {
  const { problem, tokens } = device;
  if (!problem) return isAnyMissing ? 'Partial' : 'Ready';
  if (isFleeting(problem.reason)) return 'Aggregating';
  return tokens.length === 0 && deviceOutcome(device).state === 'waiting' ? 'Pending' : 'Error';
}

function describeToken({ serial, node, available, trust, problem, fingerprint, status }: Token): PoolToken {
  const store = status?.store;
  return {
    serialNumber: serial,
    nodeName: node,
    devicePath: status?.devicePath || undefined,
    available,
    trust: TRUST[trust],
    health: problem?.reason ?? 'Healthy',
    message: problem?.message,
    warnings: unlessEmpty([
      ...(store?.readOnlyReason ? [`Read-only: ${store.readOnlyReason}`] : []),
      ...(store?.damage ?? []).map(({ label, message }) => `Damaged object ${label}: ${message}`),
      // The token's own words name paths, which a reader of the pool may not be allowed to list.
      ...(store?.warnings.length ? ['Some objects need attention. kubectl hsm devices names them'] : []),
    ]),
    keyFingerprint: fingerprint,
    pinTries: status && PIN_TRIES[status.pinTries],
    room: store?.room && describeRoom(store.room),
    deviceInfo: status && {
      label: status.label,
      manufacturer: status.manufacturer,
      model: status.model,
      firmwareVersion: status.firmwareVersion,
    },
  };
}

function describeRoom({ usedObjects, usedBytes, totalObjects, totalBytes }: Room): PoolToken['room'] {
  const left = (total: number, used: number) => (total > 0 ? Math.max(0, total - used) : undefined);
  return {
    usedObjects,
    usedBytes,
    freeObjects: left(totalObjects, usedObjects),
    freeBytes: left(totalBytes, usedBytes),
  };
}

export function roleOf(serial: string, { policy, primary }: MirrorReport): NonNullable<PoolToken['role']> {
  if (serial === primary) return 'Primary';
  return policy === 'ReadOnly' ? 'ReadOnly' : 'Standby';
}

function describeRole(
  { serial, trust, available }: Token,
  report: MirrorReport,
  lastSyncTime: string | undefined,
): Partial<PoolToken> {
  if (trust !== 'approved') return {};
  const { policy, primary, differences } = report;
  const differingPaths = differences.filter(({ copies }) =>
    copies.some(({ token, state }) => token === serial && state !== 'current' && state !== 'unknown'),
  ).length;
  const follows = policy !== 'None' && serial !== primary;
  return {
    role: roleOf(serial, report),
    mirroredFrom: follows ? primary : undefined,
    lastSyncTime: follows && available && differingPaths === 0 ? lastSyncTime : undefined,
    differingPaths,
  };
}

function describeAgent(agent: Agent, device: LiveDevice): Omit<ReportingPod, 'lastReportTime'> {
  const { podName, node, session, failure, reported } = agent;
  const error = failure ?? device.faultsOn(agent)[0]?.message;
  return {
    podName,
    nodeName: node,
    devicesFound: session?.report.tokens.filter((token) => token.device === device.key).length ?? 0,
    discoveryStatus: error ? 'error' : reported ? 'completed' : 'discovering',
    error,
    fresh: session !== undefined,
  };
}

function describeMirroring(old: PoolStatus, tokens: readonly PoolToken[], report: MirrorReport) {
  const isPrimary = ({ role }: PoolToken) => role === 'Primary';
  const primary = tokens.find(isPrimary);
  const former = old.aggregatedDevices?.find(isPrimary)?.serialNumber;
  const formerHasGone = !tokens.some(({ serialNumber, available }) => serialNumber === former && available);
  const failedOver = primary?.available && former !== undefined && formerHasGone;
  const inStep = tokens.filter(
    (token) => token.mirroredFrom && token.available && token.differingPaths === 0,
  );
  return {
    enabled: report.policy !== 'None',
    primaryNode: primary?.nodeName,
    mirroredNodes: [...new Set(inStep.map(({ nodeName }) => nodeName))],
    differingPaths: report.differences.length,
    failoverCount: (old.mirroring?.failoverCount ?? 0) + (failedOver ? 1 : 0),
    syncErrors: unlessEmpty(report.errors),
  };
}

/** One event for each token whose health changed. */
export function tokenNotices(old: PoolStatus, current: PoolStatus): Notice[] {
  return (current.aggregatedDevices ?? []).flatMap(
    ({ serialNumber, nodeName, health, message }): Notice[] => {
      const before = old.aggregatedDevices?.find((token) => token.serialNumber === serialNumber);
      if (!health || health === before?.health || isFleeting(health)) return [];
      return message
        ? [{ type: 'Warning', reason: health, message }]
        : [
            {
              type: 'Normal',
              reason: 'TokenAvailable',
              message: `Token ${serialNumber} on node ${nodeName} is available.`,
            },
          ];
    },
  );
}
