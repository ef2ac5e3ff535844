import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import type { HSMPool } from '@hsm/api/resources/hsm-pool';
import { TokenState, type TokenStatus } from '@hsm/protocol/agent';
import { recordOf, type LedgerState, type TokenRecord } from './ledger.ts';

/** A token as an agent reports it now. */
export interface Sighting {
  readonly node: string;
  readonly status: TokenStatus;
}

export interface DeviceSurvey {
  readonly resource: HSMDevice;
  readonly pool: HSMPool | undefined;
  readonly sightings: readonly Sighting[];
  readonly allAgentsReported: boolean;
  readonly gracePeriodMs: number;
}

/** `enrolling` is a stranger that the leader is about to approve. */
export type Standing = TokenRecord['trust'] | 'enrolling' | 'stranger';

export function standingOf(
  state: LedgerState,
  resource: HSMDevice,
  serial: string,
  status: TokenStatus | undefined,
  now: number,
): Standing {
  const record = recordOf(state, serial);
  if (record?.owner !== resource.metadata.uid) {
    return isEnrolling(state, resource, now) || namesSerial(resource, serial) ? 'enrolling' : 'stranger';
  }
  return record.trust === 'approved' && status && lacksRecordedKey(record, status)
    ? 'replaced'
    : record.trust;
}

const isEnrolling = (state: LedgerState, { metadata }: HSMDevice, now: number) =>
  now < (state.enrolments[metadata.uid] ?? Infinity);

function namesSerial({ spec }: HSMDevice, serial: string): boolean {
  const selected = spec.discovery?.usb?.map((usb) => usb.serialNumber) ?? [];
  return [...selected, ...(spec.approvedTokens ?? [])].includes(serial);
}

function lacksRecordedKey({ fingerprint }: TokenRecord, { state, store }: TokenStatus): boolean {
  if (!fingerprint) return false;
  return state === TokenState.BLANK || (store !== undefined && store.keyFingerprint !== fingerprint);
}

/** Approves a token for a device. Its key is linked afresh at the next login; its PIN history stays. */
export function approve(
  state: LedgerState,
  resource: HSMDevice,
  { serial, node }: { serial: string; node: string },
  now: number,
): TokenRecord {
  const owner = resource.metadata.uid;
  const earlier = recordOf(state, serial);
  const others = state.tokens.filter((record) => record !== earlier);
  // Deletes may have been completed without it, so what only it holds must not spread.
  const wasAway = earlier && (earlier.trust !== 'approved' || !isEnrolling(state, resource, now));
  // When a device is recreated, its other tokens may not have moved to it yet.
  const hasPeers = others.some(
    (record) => [owner, earlier?.owner].includes(record.owner) && record.trust === 'approved',
  );
  const returnedAt = wasAway ? now : earlier?.returnedAt;
  const record: TokenRecord = {
    serial,
    owner,
    trust: 'approved',
    node,
    returnedAt: hasPeers ? returnedAt : undefined,
    minPinLength: earlier?.minPinLength ?? 0,
    maxPinLength: earlier?.maxPinLength ?? 0,
    pins: earlier?.pins ?? { rejected: [] },
  };
  state.tokens = [...others, record];
  return record;
}

/** If the ledger has lost a device that is not new, its pool still tells its own tokens from strangers. */
export function lostRecords(
  state: LedgerState,
  { resource, pool }: Pick<DeviceSurvey, 'resource' | 'pool'>,
): TokenRecord[] {
  const owner = resource.metadata.uid;
  if (owner in state.enrolments || !pool?.metadata.ownerReferences?.some(({ uid }) => uid === owner))
    return [];
  return (pool.status.aggregatedDevices ?? [])
    .filter(({ trust, serialNumber }) => trust && trust !== 'Waiting' && !recordOf(state, serialNumber))
    .map(({ serialNumber, nodeName, trust, keyFingerprint }) => ({
      serial: serialNumber,
      owner,
      trust: trust === 'Approved' ? 'approved' : 'forgotten',
      node: nodeName,
      fingerprint: keyFingerprint,
      minPinLength: 0,
      maxPinLength: 0,
      pins: { rejected: [] },
    }));
}

/** Brings the ledger up to date with what the agents see. */
export function reviewTrust(state: LedgerState, devices: readonly DeviceSurvey[], now: number): void {
  const present = new Set(devices.flatMap(({ sightings }) => sightings.map(({ status }) => status.serial)));
  const owners = new Set(devices.map(({ resource }) => resource.metadata.uid));
  for (const { owner } of state.tokens) owners.add(owner);
  for (const uid of Object.keys(state.enrolments)) if (!owners.has(uid)) delete state.enrolments[uid];
  for (const { resource, pool, sightings, allAgentsReported, gracePeriodMs } of devices) {
    const { uid } = resource.metadata;
    for (const record of lostRecords(state, { resource, pool })) {
      state.tokens.push(record);
      state.enrolments[uid] = 0;
    }
    for (const { node, status } of sightings) {
      const { serial, minPinLength, maxPinLength, store } = status;
      const standing = standingOf(state, resource, serial, status, now);
      if (standing === 'stranger') continue;
      const record =
        standing === 'enrolling' ? approve(state, resource, { serial, node }, now) : recordOf(state, serial);
      if (!record) continue;
      record.node = node;
      if (maxPinLength > 0) Object.assign(record, { minPinLength, maxPinLength });
      if (standing === 'replaced') record.trust = 'replaced';
      if (record.trust === 'approved' && !record.fingerprint && store?.keyFingerprint) {
        linkKey(state, record, store.keyFingerprint, present, now);
      }
    }
    // Tokens are approved as they are reported, so that a silent agent holds up no other.
    if (state.tokens.some((record) => record.owner === uid)) {
      state.enrolments[uid] = allAgentsReported ? 0 : (state.enrolments[uid] ?? now + gracePeriodMs);
    }
  }
}

/** A known key under a new serial is the same token, so its old record is retired. */
function linkKey(
  state: LedgerState,
  record: TokenRecord,
  fingerprint: string,
  present: ReadonlySet<string>,
  now: number,
): void {
  for (const old of state.tokens) {
    if (old.owner !== record.owner || old.fingerprint !== fingerprint || present.has(old.serial)) continue;
    record.returnedAt ??= old.trust === 'approved' ? old.returnedAt : now;
    old.trust = 'forgotten';
  }
  record.fingerprint = fingerprint;
}
