import { TokenState, type TokenStatus } from '@hsm/protocol/agent';
import * as z from 'zod';

const REMEMBERED_REJECTIONS = 16;

/** What is known of one token's PINs. Each is named by `Pin.id`. */
export const pinHistory = z.object({
  accepted: z.string().optional(),
  rejected: z.array(z.string()),
  /** The token's last verdict was against this PIN, which accounts for a failed try that it shows. */
  lastRejected: z.string().optional(),
  /** Written before a login and removed once its outcome is known. `spent` bars another. */
  attempt: z.object({ pin: z.string(), spent: z.boolean() }).optional(),
  /** The module would not present this PIN, so no try was spent. */
  declined: z.object({ pin: z.string(), message: z.string() }).optional(),
  /** A person allowed one more try of this PIN, even as the token's last. */
  permitted: z.string().optional(),
  /** Written before a PIN change and removed once its outcome is known. */
  changingTo: z.string().optional(),
  /** A change to this PIN was cut short once already. */
  interrupted: z.string().optional(),
  changeFailed: z.object({ pin: z.string(), message: z.string() }).optional(),
  /** The SO PIN that we set, written before provisioning. */
  soPin: z.string().optional(),
  /** Until this is removed, a token that is no longer blank may hold a temporary user PIN. */
  provisioning: z.literal(true).optional(),
  rejectedSoPins: z.array(z.string()).optional(),
});

export type PinHistory = z.output<typeof pinHistory>;

export const including = (pins: readonly string[] = [], pin: string) =>
  pins.includes(pin) ? [...pins] : [...pins, pin].slice(-REMEMBERED_REJECTIONS);

export function withAttempt(history: PinHistory, pin: string): PinHistory {
  const { attempt, rejected, accepted } = history;
  const isRepeat = attempt?.pin === pin;
  return {
    ...history,
    // An earlier attempt whose outcome was lost may have been a rejection.
    rejected: attempt && !isRepeat && attempt.pin !== accepted ? including(rejected, attempt.pin) : rejected,
    // Some tokens never show a spent try, so an unproven PIN is not repeated for ever on their word.
    attempt: { pin, spent: isRepeat && pin !== accepted },
    permitted: undefined,
  };
}

export function withChange(history: PinHistory, pin: string): PinHistory {
  return { ...history, changingTo: pin, rejected: history.rejected.filter((id) => id !== pin) };
}

export function withAcceptance(history: PinHistory, pin: string): PinHistory {
  const { accepted, rejected, changingTo, attempt } = history;
  const settled = {
    ...history,
    accepted: pin,
    lastRejected: undefined,
    attempt: undefined,
    permitted: undefined,
    declined: undefined,
  };
  if (pin === accepted) {
    return {
      ...settled,
      rejected: rejected.filter((id) => id !== pin),
      // A token that is merely still open may yet be reached by the change. After a new login it cannot.
      changingTo: changingTo === pin || attempt?.pin === pin ? undefined : changingTo,
    };
  }
  // Rejections from before a change say nothing. After our own, a Secret that is rolled back must cost no try.
  const stale = accepted && changingTo === pin ? [accepted] : [];
  return { ...settled, rejected: stale, changingTo: undefined, interrupted: undefined };
}

export function withRejection(history: PinHistory, pin: string): PinHistory {
  const without = (id: string | undefined) => (id === pin ? undefined : id);
  const next = {
    ...history,
    accepted: without(history.accepted),
    rejected: including(history.rejected, pin),
    lastRejected: pin,
    attempt: history.attempt?.pin === pin ? undefined : history.attempt,
    changingTo: without(history.changingTo),
  };
  if (history.changingTo !== pin) return next;
  return history.interrupted === pin
    ? { ...next, changeFailed: { pin, message: 'The token failed twice in the middle of the change.' } }
    : { ...next, interrupted: pin };
}

/** After the SO PIN has set the user PIN, nothing from before applies to it. */
export function withReset({ soPin, rejectedSoPins }: PinHistory, pin: string): PinHistory {
  return { soPin, rejectedSoPins, accepted: pin, rejected: [] };
}

/** The agent remembers outcomes that an operator did not live to record. */
export function withReport(history: PinHistory, { state, pinId }: TokenStatus): PinHistory {
  if (!pinId) return history;
  if (state === TokenState.READY) return withAcceptance(history, pinId);
  return state === TokenState.PIN_REJECTED ? withRejection(history, pinId) : history;
}
