import { PinTries, TokenState, type TokenStatus } from '@hsm/protocol/agent';
import type { Problem, ProblemReason } from '../fleet/problem.ts';
import { withReport, type PinHistory } from './pin-history.ts';
import type { DevicePins } from './pin-store.ts';
import { brokenRule, describeSource, type Pin } from './pin.ts';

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
  const held = rotation ? [rotation.target, ...rotation.earlier] : [];
  const named = (id: string | undefined) => held.find((pin) => pin.id === id);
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
  const { serial, state, pinTries } = status;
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
  const source = describeSource(pins.source);
  const rule = brokenRule(pin, status);
  if (rule) return wait('PinInvalid', `${rule}, so the one in ${source} was not tried.`);
  if (state === TokenState.BLANK) return { action: 'provision', pin };
  if (history.provisioning) return { action: 'finishProvisioning', pin };
  if (history.permitted === pin.id)
    return { action: 'login', pin, allowFinalTry: true, onlyIfTriesFull: false };

  const allow = `if you are sure of it, run: kubectl hsm devices allow-pin-try ${serial}`;
  if (history.rejected.includes(pin.id)) {
    return wait(
      'PinRejected',
      `The PIN in ${source} is wrong for token ${serial}, and is not tried again. Correct it or, ${allow}`,
    );
  }
  if (history.declined?.pin === pin.id) {
    return wait(
      'PinInvalid',
      `Token ${serial} would not take the PIN in ${source}: ${history.declined.message}. Correct it or, ${allow}`,
    );
  }
  if (pinTries === PinTries.FINAL) {
    return wait('PinFinalTry', `Token ${serial} locks at the next wrong PIN. Check ${source} and, ${allow}`);
  }
  const lost = history.attempt?.pin === pin.id ? history.attempt : undefined;
  if (lost?.spent) {
    return wait(
      'PinUnconfirmed',
      `A login to token ${serial} was cut short and may have cost a try. Check ${source} and, ${allow}`,
    );
  }
  return { action: 'login', pin, allowFinalTry: false, onlyIfTriesFull: lost !== undefined };
}

function rotationStep({ accepted, changeFailed }: PinHistory, { rotation }: DevicePins): PinStep {
  const isDue =
    rotation?.earlier.some((pin) => pin.id === accepted) && changeFailed?.pin !== rotation.target.id;
  return rotation && isDue ? { action: 'change', pin: rotation.target } : { action: 'none' };
}
