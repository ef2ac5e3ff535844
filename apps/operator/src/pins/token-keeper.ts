import { isDeepStrictEqual } from 'node:util';
import { PinOutcome, PinTries, TokenState } from '@hsm/protocol/agent';
import { backoffMs } from '@hsm/runtime/pause';
import type { RunResult } from '@hsm/runtime/queue';
import type { OperatorContext } from '../context.ts';
import { wasDeclined } from '../fleet/agent-link.ts';
import { recordOf, updatePins } from '../fleet/ledger.ts';
import type { LiveDevice } from '../fleet/live-device.ts';
import type { LiveFleet } from '../fleet/live-fleet.ts';
import type { Placement } from '../fleet/live-token.ts';
import type { PinStep } from './next-step.ts';
import {
  withAcceptance,
  withAttempt,
  withChange,
  withRejection,
  withReport,
  type PinHistory,
} from './pin-history.ts';
import type { Pin } from './pin.ts';
import { finishProvisioning, provisionToken } from './provision.ts';

type Context = Pick<OperatorContext, 'kube' | 'log' | 'events'>;

/** Carries out each token's next step. The leader runs it, never twice at once for one token. */
export class TokenKeeper {
  readonly #context: Context;
  readonly #fleet: LiveFleet;
  /** Our own writes to the ledger bring a token straight back, so the queue's back-off would not hold. */
  readonly #setbacks = new Map<string, { count: number; until: number }>();

  constructor(context: Context, fleet: LiveFleet) {
    this.#context = context;
    this.#fleet = fleet;
  }

  async tend(serial: string): Promise<RunResult> {
    const setback = this.#setbacks.get(serial);
    const waitMs = (setback?.until ?? 0) - performance.now();
    if (waitMs > 0) return { afterMs: waitMs };
    try {
      if (!(await this.#act(serial))) this.#setbacks.delete(serial);
    } catch (error) {
      this.#context.log.warn('A step on a token did not finish', { token: serial, error });
      const count = (setback?.count ?? 0) + 1;
      const afterMs = backoffMs(count, 250, 60_000);
      this.#setbacks.set(serial, { count, until: performance.now() + afterMs });
      return { afterMs };
    }
  }

  /** Resolves with whether there was anything to do. */
  async #act(serial: string): Promise<boolean> {
    const device = this.#fleet.devices().find((candidate) => candidate.token(serial)?.placement);
    const { placement, record, standing, step } = device?.token(serial) ?? {};
    if (!device || !placement || standing === 'enrolling') return false;
    const { status, session } = placement;
    if (!record || !step) {
      // Logging out hides the key, so a replaced token stays open until the ledger knows of it.
      const isRecorded = standing !== 'replaced' || record?.trust === 'replaced';
      if (status.state !== TokenState.READY || !isRecorded) return false;
      await session.change((agent, options) => agent.logout({ serial }, options));
      return true;
    }
    if (differs(record.pins, withReport(record.pins, status))) {
      await this.#record(placement, (history) => withReport(history, status));
      return true;
    }
    switch (step.action) {
      case 'login':
        await this.#login(device, placement, step, record.pins);
        return true;
      case 'change':
        await this.#change(device, placement, step.pin);
        return true;
      case 'provision':
        await provisionToken(this.#context, this.#fleet, device, placement, step.pin);
        return true;
      case 'finishProvisioning':
        await finishProvisioning(this.#context, this.#fleet, device, placement, step.pin);
        return true;
      default:
        return false;
    }
  }

  async #login(
    device: LiveDevice,
    placement: Placement,
    { pin, allowFinalTry, onlyIfTriesFull }: Extract<PinStep, { action: 'login' }>,
    before: PinHistory,
  ): Promise<void> {
    const { session, status } = placement;
    const { serial } = status;
    const undo = () =>
      this.#record(placement, (history) => ({
        ...history,
        attempt: before.attempt,
        permitted: before.permitted,
      }));
    await this.#fleet.ledger.update((state) => {
      const record = recordOf(state, serial);
      // Another replica may have forgotten the token, or an outgoing leader tried this PIN.
      if (record?.trust !== 'approved' || differs(before, record.pins)) throw new Error('Its record changed');
      record.pins = withAttempt(record.pins, pin.id);
    });
    const request = { serial, pin: pin.value, pinId: pin.id, allowFinalTry, onlyIfTriesFull };
    const { result } = await session
      .change((agent, options) => agent.login(request, options))
      .catch(async (error: unknown) => {
        if (wasDeclined(error)) await undo();
        throw error;
      });
    if (result?.outcome === PinOutcome.ACCEPTED) {
      return this.#record(placement, (history) => withAcceptance(history, pin.id));
    }
    if (result?.outcome === PinOutcome.REJECTED) {
      await this.#record(placement, (history) => withRejection(history, pin.id));
      if (before.changingTo !== pin.id) return;
      const message = `A PIN change on token ${serial} was cut short, and it took one try to learn that it kept its old PIN.`;
      return this.#context.events.record(device.resource, {
        type: 'Warning',
        reason: 'PinChangeCut',
        message,
      });
    }
    const now = device.token(serial)?.status;
    if (onlyIfTriesFull && now?.pinTries === PinTries.LOW) {
      return this.#record(placement, (history) => ({ ...history, attempt: { pin: pin.id, spent: true } }));
    }
    // Unless the token's state had moved on, the objection is to the PIN itself and would only be repeated.
    const hasMovedOn = now?.state === TokenState.READY || now?.pinTries !== status.pinTries;
    if (hasMovedOn) return undo();
    const declined = { pin: pin.id, message: result?.message ?? '' };
    await this.#record(placement, (history) => ({ ...history, attempt: before.attempt, declined }));
  }

  async #change(device: LiveDevice, placement: Placement, pin: Pin): Promise<void> {
    const { session, status } = placement;
    const { serial } = status;
    const unchanged = (changeFailed?: PinHistory['changeFailed']) =>
      this.#record(placement, (history) => ({ ...history, changingTo: undefined, changeFailed }));
    await this.#record(placement, (history) => withChange(history, pin.id));
    // The journal keeps a PIN only for changes that were recorded while it was still the target.
    if (device.facts.pins.rotation?.target.id !== pin.id) return unchanged();
    const { result } = await session
      .change((agent, options) => agent.changePin({ serial, newPin: pin.value, newPinId: pin.id }, options))
      .catch(async (error: unknown) => {
        if (wasDeclined(error)) await unchanged();
        throw error;
      });
    if (result?.outcome !== PinOutcome.ACCEPTED) {
      return unchanged({ pin: pin.id, message: result?.message || 'The token refused the change.' });
    }
    await this.#record(placement, (history) => withAcceptance(history, pin.id));
    const message = `Changed the PIN of token ${serial}.`;
    await this.#context.events.record(device.resource, { type: 'Normal', reason: 'PinChanged', message });
  }

  #record({ status }: Placement, change: (history: PinHistory) => PinHistory): Promise<void> {
    return updatePins(this.#fleet.ledger, status.serial, change);
  }
}

/** A field that is unset equals one that is missing. */
function differs(history: PinHistory, newer: PinHistory): boolean {
  const defined = (value: PinHistory) =>
    new Map(Object.entries(value).filter(([, field]) => field !== undefined));
  return !isDeepStrictEqual(defined(history), defined(newer));
}
