import { secrets } from '@hsm/runtime/kube/kinds';
import type { KubeClient } from '@hsm/runtime/kube/client';
import type { Ledger } from '../fleet/ledger.ts';
import type { LiveDevice } from '../fleet/live-device.ts';
import type { LiveFleet } from '../fleet/live-fleet.ts';
import { including, type PinHistory } from './pin-history.ts';
import { sourceKey, type Rotation } from './pin-store.ts';
import type { Pin, PinSource } from './pin.ts';

interface Participant {
  readonly available: boolean;
  readonly history: PinHistory;
}

/** Devices that share a PIN Secret rotate together, or the others would be left with a wrong PIN. */
export function devicesUsing(fleet: LiveFleet, key: string): LiveDevice[] {
  return fleet.devices().filter(({ facts: { pins } }) => pins.source && sourceKey(pins.source) === key);
}

export const approvedTokensOf = (devices: readonly LiveDevice[]) =>
  devices.flatMap((device) => device.tokens).filter((token) => token.trust === 'approved');

/** What a rotation needs besides the changes to tokens, which the keeper makes. */
export function nextRotationStep(
  { target, earlier, published }: Rotation,
  inSecret: Pin | undefined,
  participants: readonly Participant[],
): 'publish' | 'abandon' | 'finish' | 'wait' {
  const anyChanged = participants.some(({ history }) => history.accepted === target.id);
  const anyInDoubt = participants.some(({ history }) => history.changingTo);
  if (!published && anyChanged) return 'publish';
  if (anyInDoubt) return 'wait';
  if (!published) {
    const present = participants.filter(({ available }) => available);
    const allFailed =
      present.length > 0 && present.every(({ history }) => history.changeFailed?.pin === target.id);
    if (allFailed) return 'abandon';
  }
  if (participants.some(({ history }) => earlier.some(({ id }) => id === history.accepted))) return 'wait';
  // While the Secret lacks the new PIN, the journal holds the cluster's only copy.
  return anyChanged && inSecret?.id !== target.id ? 'wait' : 'finish';
}

/** Takes one rotation a step further. The leader runs it. */
export async function advanceRotation(kube: KubeClient, fleet: LiveFleet, key: string): Promise<void> {
  const devices = devicesUsing(fleet, key);
  const { source, current, rotation } = devices[0]?.facts.pins ?? {};
  if (!source || !rotation) return;
  const { target } = rotation;
  const participants = approvedTokensOf(devices).flatMap(({ available, record }) =>
    record ? [{ available, history: record.pins }] : [],
  );
  const step = nextRotationStep(rotation, current, participants);
  if (step === 'wait') return;
  if (step === 'publish') {
    await ruleOut(fleet.ledger, devices, target);
    if (current?.id !== target.id) await publish(kube, fleet, source, target);
  }
  await fleet.pins.journal.update(({ rotations }) => {
    const entry = rotations[key];
    if (entry?.target.id !== target.id) return;
    entry.published = true;
    if (step === 'abandon') {
      const restored = entry.earlier.pop() ?? entry.target;
      entry.earlier.push(entry.target);
      entry.target = restored;
    }
    if (step === 'finish') delete rotations[key];
  });
}

/** On a token that has not been given it, such as a forgotten one, the Secret's new PIN would be a guess. */
function ruleOut(ledger: Ledger, devices: readonly LiveDevice[], pin: Pin): Promise<void> {
  const owners = devices.map(({ resource }) => resource.metadata.uid);
  return ledger.update((state) => {
    for (const { pins } of state.tokens.filter(({ owner }) => owners.includes(owner))) {
      if (pins.accepted !== pin.id && pins.changingTo !== pin.id)
        pins.rejected = including(pins.rejected, pin.id);
    }
  });
}

async function publish(kube: KubeClient, fleet: LiveFleet, source: PinSource, pin: Pin): Promise<void> {
  const data = { [source.key]: Buffer.from(pin.value).toString('base64') };
  fleet.pins.remember(await kube.patch(secrets, source, { data }));
}
