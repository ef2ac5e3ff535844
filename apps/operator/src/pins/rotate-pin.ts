import { TokenState } from '@hsm/protocol/agent';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { keyOf } from '@hsm/runtime/kube/kind';
import { secrets } from '@hsm/runtime/kube/kinds';
import { AdminRefusal, type PinChange } from '../fleet/fleet.ts';
import type { LiveDevice } from '../fleet/live-device.ts';
import type { LiveFleet } from '../fleet/live-fleet.ts';
import type { LiveToken } from '../fleet/live-token.ts';
import { pinsOf, sourceKey } from './pin-store.ts';
import { areComparable, brokenRule, isPinText, type Pin } from './pin.ts';
import { approvedTokensOf, devicesUsing } from './rotation.ts';

/** Checks a rotation, writes it to the journal for the leader to carry out, and reports how far it got. */
export async function rotatePin(
  kube: KubeClient,
  fleet: LiveFleet,
  device: LiveDevice,
  { oldPin, newPin, dryRun }: { oldPin: string; newPin: string; dryRun?: boolean },
): Promise<PinChange[]> {
  const { source } = device.facts.pins;
  const secret = source && (await kube.get(secrets, source));
  if (secret) fleet.pins.remember(secret);
  await fleet.pins.journal.refresh();
  const { current, problem, rotation } = device.facts.pins;
  if (!source || !secret || problem) throw new AdminRefusal(problem?.message ?? 'The PIN Secret is missing.');
  if (secret.immutable) {
    throw new AdminRefusal(`Secret ${keyOf(source)} is immutable, so it could not take the new PIN.`);
  }

  const key = sourceKey(source);
  const [from, target] = [fleet.pins.pin(oldPin), fleet.pins.pin(newPin)];
  const tokens = () => approvedTokensOf(devicesUsing(fleet, key));
  // Whoever lost the reply to a rotation that finished runs it again.
  const isDone =
    !rotation &&
    current?.id === target.id &&
    tokens().some(({ available }) => available) &&
    tokens().every(({ record }) => record?.pins.accepted === target.id);
  if (isDone)
    return tokens().map(({ serial }) => ({
      serial,
      outcome: 'changed',
      message: 'It already has the new PIN.',
    }));
  const isResumed = rotation?.target.id === target.id && rotation.earlier.some(({ id }) => id === from.id);
  if (!isResumed) checkOldPin(from, tokens());
  checkNewPin(from, target, tokens());
  if (dryRun) {
    return tokens().map(({ serial, available }) => ({
      serial,
      outcome: 'pending',
      message: available ? 'Would be changed now.' : 'Would be changed when it is available again.',
    }));
  }

  const serials = tokens().map(({ serial }) => serial);
  await fleet.ledger.update((state) => {
    for (const record of state.tokens.filter(({ serial }) => serials.includes(serial))) {
      record.pins = { ...record.pins, changeFailed: undefined, interrupted: undefined };
    }
  });
  await fleet.pins.journal.update(({ rotations }) => {
    // The Secret is about to be overwritten, and some token may have the PIN that it holds.
    const held = new Map([...pinsOf(rotations[key]), current ?? from].map((pin) => [pin.id, pin]));
    const others = held.values().filter(({ id }) => id !== from.id && id !== target.id);
    rotations[key] = { target, earlier: [...others, from], published: false };
  });
  await fleet.until(() => {
    const isBusy = (token: LiveToken) =>
      token.step?.action === 'change' || token.problem?.reason === 'Opening';
    const isRecorded = ({ status, record }: LiveToken) =>
      status?.pinId !== target.id || record?.pins.accepted === target.id;
    return (
      device.facts.pins.rotation?.published !== false &&
      tokens().every((token) => !isBusy(token) && isRecorded(token))
    );
  });
  return tokens().map((token) => progressOf(token, target));
}

/** An open token has already shown which PIN it takes, so a wrong one is caught without a try. */
function checkOldPin(from: Pin, tokens: readonly LiveToken[]): void {
  const open = tokens.filter((token) => token.available);
  if (open.length === 0) throw new AdminRefusal('No token is available, so the old PIN cannot be checked.');
  if (open.some(({ status }) => status?.pinId === from.id)) return;
  throw new AdminRefusal(
    open.every(({ status }) => areComparable(status?.pinId ?? '', from.id))
      ? 'The old PIN is wrong. It was not sent to any token.'
      : "The old PIN cannot be checked, since the operator's checksum key was replaced after the tokens were opened. Restart the agents' pods first.",
  );
}

function checkNewPin(from: Pin, target: Pin, tokens: readonly LiveToken[]): void {
  if (target.id === from.id) throw new AdminRefusal('The new PIN is the same as the old one.');
  if (!isPinText(target.value)) {
    throw new AdminRefusal('The new PIN is empty, or holds a line break or another control character.');
  }
  for (const { record } of tokens) {
    const rule = record && brokenRule(target, record);
    if (rule) throw new AdminRefusal(`${rule}. Nothing was changed.`);
  }
}

function progressOf({ serial, record, status, problem, step }: LiveToken, target: Pin): PinChange {
  const { accepted, changeFailed } = record?.pins ?? {};
  if ((status?.state === TokenState.READY ? status.pinId : accepted) === target.id)
    return { serial, outcome: 'changed' };
  if (changeFailed?.pin === target.id) return { serial, outcome: 'failed', message: changeFailed.message };
  if (problem) {
    const fate = accepted
      ? 'It is changed once it is available.'
      : 'Its PIN is not known, so it is left out.';
    return { serial, outcome: 'pending', message: `${fate} ${problem.message}` };
  }
  return step?.action === 'change'
    ? { serial, outcome: 'pending', message: 'The change is under way.' }
    : {
        serial,
        outcome: 'failed',
        message: 'It has another PIN. Run the command again with that as the old PIN.',
      };
}
