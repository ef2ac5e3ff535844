import { PinOutcome, TokenState } from '@hsm/protocol/agent';
import { keyOf } from '@hsm/runtime/kube/kind';
import type { OperatorContext } from '../context.ts';
import { AdminRefusal, type TokenAdmin } from '../fleet/fleet.ts';
import { recordOf, updatePins } from '../fleet/ledger.ts';
import type { LiveDevice } from '../fleet/live-device.ts';
import type { LiveFleet } from '../fleet/live-fleet.ts';
import type { LiveToken, Placement } from '../fleet/live-token.ts';
import { approve } from '../fleet/trust.ts';
import { pinFor } from './next-step.ts';
import { including, withReset } from './pin-history.ts';
import { brokenRule, type Pin } from './pin.ts';
import { provisionToken, savedSoPin, soPinSource } from './provision.ts';
import { rotatePin } from './rotate-pin.ts';

type Context = Pick<OperatorContext, 'kube' | 'events'>;

function placementOf(token: LiveToken): Placement {
  if (!token.placement) throw new AdminRefusal(token.problem?.message);
  return token.placement;
}

function requireApproved(token: LiveToken): void {
  if (token.trust !== 'approved') throw new AdminRefusal(token.problem?.message);
}

function usablePin({ facts: { pins } }: LiveDevice, { record, status }: LiveToken): Pin {
  const pin = record && status?.state !== TokenState.BLANK ? pinFor(record.pins, pins) : pins.current;
  if (!pin) throw new AdminRefusal(pins.problem?.message ?? 'The PIN Secret is still being read.');
  const rule = status && brokenRule(pin, status);
  if (rule) throw new AdminRefusal(`${rule}. Correct the PIN Secret first.`);
  return pin;
}

export function createTokenAdmin(context: Context, fleet: LiveFleet): TokenAdmin {
  const { ledger } = fleet;

  async function findDevice(key: string): Promise<LiveDevice> {
    await ledger.refresh();
    if (ledger.fault) throw new AdminRefusal(ledger.fault);
    const device = fleet.device(key);
    if (!device) throw new AdminRefusal(`There is no HSMDevice ${key} in use.`);
    return device;
  }

  async function find(key: string, serial: string): Promise<{ device: LiveDevice; token: LiveToken }> {
    const device = await findDevice(key);
    const token = device.token(serial);
    if (token) return { device, token };
    const known = device.tokens.map((other) => other.serial).join(', ') || 'none';
    throw new AdminRefusal(`HSMDevice ${key} has no token ${serial}. Its tokens: ${known}.`);
  }

  const announce = ({ resource }: LiveDevice, reason: string, message: string) =>
    context.events.record(resource, { type: 'Normal', reason, message });

  /** Lets the leader's login finish, so that a caller who looks next sees its outcome. */
  const untilTried = (token: LiveToken) =>
    fleet.until(
      () => token.problem?.reason !== 'Opening' && !(token.placement && token.record?.pins.attempt),
    );

  async function soPinFor(device: LiveDevice, token: LiveToken, given: string | undefined): Promise<Pin> {
    const text = given ?? (await savedSoPin(context.kube, device.resource));
    const soPin = text ? fleet.pins.pin(text) : undefined;
    const history = token.record?.pins;
    // The saved SO PIN would be a guess on a token that someone else initialised.
    if (!soPin || (given === undefined && soPin.id !== history?.soPin)) {
      throw new AdminRefusal(`No SO PIN is saved for token ${token.serial}. Give it with --ask-so-pin.`);
    }
    if (history?.rejectedSoPins?.includes(soPin.id)) {
      throw new AdminRefusal(
        `Token ${token.serial} has refused this SO PIN before, so it was not tried again.`,
      );
    }
    return soPin;
  }

  return {
    async approve(key, serial) {
      const { device, token } = await find(key, serial);
      if (token.trust === 'approved') return;
      await ledger.update((state) => approve(state, device.resource, token, Date.now()));
      await announce(device, 'TokenApproved', `Token ${serial} was approved.`);
      await untilTried(token);
    },

    async forget(key, serial) {
      const { device, token } = await find(key, serial);
      if (token.trust === 'forgotten') return;
      await ledger.update((state) => {
        const record = recordOf(state, serial);
        if (record?.owner !== device.resource.metadata.uid) {
          throw new AdminRefusal(`Token ${serial} was never approved, so it gets nothing.`);
        }
        record.trust = 'forgotten';
      });
      await announce(device, 'TokenForgotten', `Token ${serial} was forgotten.`);
    },

    async allowPinTry(key, serial) {
      const { device, token } = await find(key, serial);
      requireApproved(token);
      const { reason, message } = token.problem ?? { message: `Token ${serial} is open already.` };
      if (reason === 'PinUnknown') throw new AdminRefusal(message);
      if (!reason?.startsWith('Pin')) throw new AdminRefusal(`No PIN is being held back. ${message}`);
      const pin = usablePin(device, token);
      await updatePins(ledger, serial, (history) => ({ ...history, permitted: pin.id }));
      await announce(device, 'PinTryAllowed', `One more PIN try was allowed on token ${serial}.`);
      await untilTried(token);
    },

    rotatePin: async (key, pins) => rotatePin(context.kube, fleet, await findDevice(key), pins),

    async provision(key, serial) {
      const { device, token } = await find(key, serial);
      const placement = placementOf(token);
      if (placement.status.state !== TokenState.BLANK) {
        throw new AdminRefusal(`Token ${serial} is not blank, so it was left as it is.`);
      }
      const pin = usablePin(device, token);
      await provisionToken(context, fleet, device, placement, pin);
      await untilTried(token);
      return { soPinSecret: keyOf(soPinSource(device.resource)) };
    },

    async unblock(key, serial, givenSoPin) {
      const { device, token } = await find(key, serial);
      requireApproved(token);
      const { session, status } = placementOf(token);
      if (token.available) throw new AdminRefusal(`Token ${serial} is open, and needs no unblocking.`);
      if (status.state === TokenState.BLANK) throw new AdminRefusal(token.problem?.message);
      const pin = usablePin(device, token);
      const soPin = await soPinFor(device, token, givenSoPin);
      const request = { serial, soPin: soPin.value, pin: pin.value };
      const { result } = await session.change((agent, options) => agent.unblock(request, options));
      if (result?.outcome === PinOutcome.REJECTED) {
        await updatePins(ledger, serial, (history) => ({
          ...history,
          rejectedSoPins: including(history.rejectedSoPins, soPin.id),
        }));
        throw new AdminRefusal(
          `Token ${serial} refused the SO PIN. Its tries are limited too, and cannot be reset.`,
        );
      }
      if (result?.outcome !== PinOutcome.ACCEPTED)
        throw new AdminRefusal(`The SO PIN was not tried: ${result?.message}`);
      // The permission overrides a report of the old rejection that the leader may still be acting on.
      await updatePins(ledger, serial, (history) => ({ ...withReset(history, pin.id), permitted: pin.id }));
      await announce(device, 'TokenUnblocked', `Token ${serial} was unblocked.`);
      await untilTried(token);
    },
  };
}
