import { describe, expect, test } from '@jest/globals';
import { PinTries, TokenState, TokenStatus } from '@hsm/protocol/agent';
import { nextStep } from './next-step.ts';
import { withAcceptance, withAttempt, withChange, withRejection, type PinHistory } from './pin-history.ts';
import type { DevicePins } from './pin-store.ts';

const OLD = { id: 'key.old', value: '111111' };
const NEW = { id: 'key.new', value: '222222' };
const source = { namespace: 'ns', name: 'pin', key: 'pin' };
const plain: DevicePins = { source, current: OLD };
const rotating: DevicePins = {
  source,
  current: NEW,
  rotation: { target: NEW, earlier: [OLD], published: true },
};
const fresh: PinHistory = { rejected: [] };
const proven = withAcceptance(fresh, OLD.id);

function decide(history: PinHistory, status: Partial<TokenStatus> = {}, pins = plain, autoProvision = false) {
  const whole = TokenStatus.create({
    serial: 'A',
    state: TokenState.NEEDS_LOGIN,
    pinTries: PinTries.FULL,
    minPinLength: 6,
    maxPinLength: 15,
    ...status,
  });
  const step = nextStep(whole, history, pins, autoProvision);
  if (step.action === 'wait') return step.problem.reason;
  if (step.action === 'none') return 'none';
  const guards =
    step.action === 'login' ? [step.allowFinalTry && 'final', step.onlyIfTriesFull && 'guarded'] : [];
  return [step.action, step.pin === OLD ? 'old' : 'new', ...guards].filter(Boolean).join(' ');
}

describe('logging in', () => {
  const rejected = withRejection(withAttempt(fresh, OLD.id), OLD.id);
  const lost = withAttempt(fresh, OLD.id);

  test('a new PIN gets a try', () => {
    expect(decide(fresh)).toBe('login old guarded');
    expect(decide(rejected, { pinTries: PinTries.LOW }, { source, current: NEW })).toBe('login new');
  });

  test('a rejected PIN gets no other, whether the ledger or only the agent remembers', () => {
    expect(decide(rejected)).toBe('PinRejected');
    expect(decide(proven, { state: TokenState.PIN_REJECTED, pinId: OLD.id })).toBe('PinRejected');
    expect(decide(withRejection(rejected, NEW.id))).toBe('PinRejected');
  });

  test('the last try needs permission, even for a PIN that has worked', () => {
    expect(decide(proven, { pinTries: PinTries.FINAL })).toBe('PinFinalTry');
    expect(decide({ ...rejected, permitted: OLD.id }, { pinTries: PinTries.FINAL })).toBe('login old final');
  });

  test('permission covers one try of one PIN', () => {
    const permitted = { ...rejected, permitted: OLD.id };
    expect(decide(withAttempt(permitted, OLD.id))).toBe('PinRejected');
    expect(decide(permitted, { pinTries: PinTries.FINAL }, { source, current: NEW })).toBe('PinFinalTry');
  });

  test('after a lost outcome, the token must show that no try was spent', () => {
    expect(decide(lost)).toBe('login old guarded');
    expect(decide(withAttempt(lost, OLD.id))).toBe('PinUnconfirmed');
    expect(decide(withAttempt(withAttempt(proven, OLD.id), OLD.id))).toBe('login old guarded');
  });

  test.each([
    ['a lost record', fresh],
    ['a PIN that has worked', proven],
    ['a rejection that a login has since made good', withAcceptance(withRejection(proven, NEW.id), OLD.id)],
    ['a rejection under a lost key', withRejection(fresh, 'lost.old')],
    ['a PIN that was ruled out without a try', { rejected: [NEW.id] }],
  ])('%s does not account for a failed try', (_name, history) => {
    expect(decide(history, { pinTries: PinTries.LOW })).toBe('login old guarded');
  });

  test('a lost outcome is not wiped out by trying another PIN', () => {
    expect(decide(withRejection(withAttempt(lost, NEW.id), NEW.id))).toBe('PinRejected');
  });

  test('a PIN that breaks the rules, or a locked token, is not tried', () => {
    expect(decide(fresh, { minPinLength: 8 })).toBe('PinInvalid');
    expect(decide({ ...fresh, declined: { pin: OLD.id, message: 'format' } })).toBe('PinInvalid');
    expect(decide({ ...fresh, permitted: OLD.id }, { state: TokenState.LOCKED })).toBe('TokenLocked');
  });
});

describe('during a rotation', () => {
  const open = (pinId: string) => ({ state: TokenState.READY, pinId });
  const inDoubt = withChange(proven, NEW.id);

  test('a token that was away is opened with its own PIN, then changed', () => {
    expect(decide(proven, {}, rotating)).toBe('login old guarded');
    expect(decide(proven, open(OLD.id), rotating)).toBe('change new');
  });

  test("the agent's report settles a change whose reply was lost", () => {
    expect(decide(inDoubt, open(NEW.id), rotating)).toBe('none');
    expect(decide(inDoubt, open(OLD.id), rotating)).toBe('change new');
  });

  test('a change that keeps being cut short is given up', () => {
    const once = withRejection(inDoubt, NEW.id);
    expect(decide(inDoubt, {}, rotating)).toBe('login new guarded');
    expect(decide(once, { pinTries: PinTries.LOW }, rotating)).toBe('login old');
    expect(decide(once, open(OLD.id), rotating)).toBe('change new');
    expect(decide(withRejection(withChange(once, NEW.id), NEW.id), open(OLD.id), rotating)).toBe('none');
  });

  test('a token that may have either PIN never gets its last try, even with permission', () => {
    const permitted = { ...inDoubt, permitted: NEW.id };
    expect(decide(permitted, { pinTries: PinTries.LOW }, rotating)).toBe('login new');
    expect(decide(permitted, { pinTries: PinTries.FINAL }, rotating)).toBe('PinUnknown');
  });

  test('a login ends the doubt, even when the journal is lost', () => {
    expect(withAcceptance(withAttempt(inDoubt, OLD.id), OLD.id).changingTo).toBeUndefined();
  });

  test('a PIN that a person set since is left alone', () => {
    expect(decide(proven, open('other'), rotating)).toBe('none');
  });

  test('a Secret that goes back to the old PIN afterwards costs no try', () => {
    expect(decide(withAcceptance(inDoubt, NEW.id))).toBe('PinRejected');
  });
});

test('only a blank token is provisioned, only when asked, and only once', () => {
  const blank = { state: TokenState.BLANK };
  expect(decide(fresh, blank, plain, true)).toBe('provision old');
  expect(decide(fresh, blank)).toBe('TokenBlank');
  expect(decide({ ...fresh, soPin: 'so' }, blank, plain, true)).toBe('TokenBlank');
  expect(decide({ ...fresh, soPin: 'so', provisioning: true }, {}, plain, true)).toBe(
    'finishProvisioning old',
  );
  expect(decide(fresh, { state: TokenState.FAULTY }, plain, true)).toBe('TokenFaulty');
});
