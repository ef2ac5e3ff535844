import { PinTries, TokenState, type TokenStatus } from '@hsm/protocol/agent';
import type { Problem, ProblemReason } from '../fleet/problem.ts';
import { withReport, type PinHistory } from './pin-history.ts';
import { pinsOf, type DevicePins } from './pin-store.ts';
import { areComparable, brokenRule, describeSource, type Pin } from './pin.ts';

export type PinStep =
  | { readonly action: 'none' }
  | { readonly action: 'wait'; readonly problem: Problem }
  | {
      readonly action: 'login';
      readonly pin: Pin;
      readonly allowFinalTry: boolean;
      readonly onlyIfTriesFull: boolean;
    }
  | { readonly action: 'change' | 'provision' | 'finishProvisioning'; readonly pin: Pin };

const wait = (reason: ProblemReason, message: string): PinStep => ({
  action: 'wait',
  problem: { reason, message },
});

/** The PIN that a token is believed to have. During a rotation that may not be the Secret's. */
export function pinFor(history: PinHistory, { current, rotation }: DevicePins): Pin | undefined {
  const named = (id: string | undefined) => pinsOf(rotation).find((pin) => pin.id === id);
  return named(history.changingTo) ?? named(history.accepted) ?? current;
}

/** Decides what to do with an approved token. Every PIN that reaches one unasked is chosen here. */
export function nextStep(
  status: TokenStatus,
  recorded: PinHistory,
  pins: DevicePins,
  autoProvision: boolean,
): PinStep {
  const history = withReport(recorded, status);
  const { serial, state } = status;
  if (state === TokenState.READY) return rotationStep(history, pins);
  if (state === TokenState.FAULTY)
    return wait('TokenFaulty', `Token ${serial} is not working: ${status.message}`);
  if (state === TokenState.LOCKED) {
    return wait(
      'TokenLocked',
      `Token ${serial} is locked. With its SO PIN, run: kubectl hsm unblock ${serial}`,
    );
  }
  if (state === TokenState.BLANK && (!autoProvision || history.soPin)) {
    const cause = history.soPin ? 'is blank, and the attempt to initialise it has not finished' : 'is blank';
    return wait('TokenBlank', `Token ${serial} ${cause}. Run: kubectl hsm provision ${serial}`);
  }

  const pin = pinFor(history, pins);
  if (!pin || !pins.source) {
    return pins.problem ? { action: 'wait', problem: pins.problem } : { action: 'none' };
  }
  const name = `the PIN ${pin.id === pins.current?.id ? `in ${describeSource(pins.source)}` : 'that the unfinished rotation holds'}`;
  const rule = brokenRule(pin, status);
  if (rule) return wait('PinInvalid', `${rule}, so ${name} was not tried.`);
  if (state === TokenState.BLANK) return { action: 'provision', pin };
  if (history.provisioning) return { action: 'finishProvisioning', pin };
  return loginStep(status, history, pin, name);
}

function loginStep({ serial, pinTries }: TokenStatus, history: PinHistory, pin: Pin, name: string): PinStep {
  const { changingTo, permitted, rejected, declined, attempt, lastRejected } = history;
  // Nobody can know which PIN it has, so not even a person's word spends the last try.
  if (changingTo && pinTries === PinTries.FINAL) {
    return wait(
      'PinUnknown',
      `A PIN change on token ${serial} was cut short, and the next wrong PIN locks it. With its SO PIN, run: kubectl hsm unblock ${serial}`,
    );
  }
  if (permitted === pin.id)
    return { action: 'login', pin, allowFinalTry: !changingTo, onlyIfTriesFull: false };

  const allow = `if you are sure of it, run: kubectl hsm devices allow-pin-try ${serial}`;
  if (rejected.includes(pin.id)) {
    return wait(
      'PinRejected',
      `Token ${serial} does not have ${name}, so it is not sent. Correct it or, ${allow}`,
    );
  }
  if (declined?.pin === pin.id) {
    return wait(
      'PinInvalid',
      `Token ${serial} would not take ${name}: ${declined.message}. Correct it or, ${allow}`,
    );
  }
  if (pinTries === PinTries.FINAL) {
    return wait('PinFinalTry', `Token ${serial} locks at the next wrong PIN. Check ${name} and, ${allow}`);
  }
  const isRepeat = attempt?.pin === pin.id;
  if (isRepeat && attempt.spent) {
    return wait(
      'PinUnconfirmed',
      changingTo
        ? `A PIN change on token ${serial} was cut short, and a try may have been spent since. To try the new PIN, which will not lock it, run: kubectl hsm devices allow-pin-try ${serial}`
        : `Token ${serial} may already have refused ${name}. Correct it or, ${allow}`,
    );
  }
  // The token's count outlasts our records. A failed try that we cannot put down to another PIN may be this one's.
  const blamed = attempt?.pin ?? lastRejected;
  const isAccountedFor = blamed !== undefined && blamed !== pin.id && areComparable(blamed, pin.id);
  return { action: 'login', pin, allowFinalTry: false, onlyIfTriesFull: !isAccountedFor };
}

function rotationStep({ accepted, changeFailed }: PinHistory, { rotation }: DevicePins): PinStep {
  const isDue =
    rotation?.earlier.some((pin) => pin.id === accepted) && changeFailed?.pin !== rotation.target.id;
  return rotation && isDue ? { action: 'change', pin: rotation.target } : { action: 'none' };
}
