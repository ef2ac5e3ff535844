import { Refusal, type Refused } from '@hsm/protocol/secret';
import { Failure, type FailureKind } from '@hsm/terminal/failure';
import { CardError } from '../card/card.ts';
import { PinError } from '../card/pin-rules.ts';
import { TokenBusyError } from '../card/token-lock.ts';

/** No error from the card or the store holds a value or a PIN, so their messages are fit to print. */
export function explain(error: unknown): Failure {
  const message = error instanceof Error ? error.message : String(error);
  if (error instanceof PinError) {
    const advice =
      error.outcome === 'REJECTED'
        ? ' Do not guess: most tokens lock after three wrong PINs.'
        : message.includes('try left')
          ? ' If you are sure of the PIN, add --allow-final-try.'
          : '';
    return new Failure('denied', `${message}.${advice}`);
  }
  if (error instanceof TokenBusyError) return new Failure('unavailable', `${message}.`);
  if (!(error instanceof CardError)) return new Failure('failed', message);
  if (error.code === 'MODULE_NOT_LOADED') {
    return new Failure('usage', 'The PKCS#11 library could not be loaded. Give its path with --module.');
  }
  return new Failure(
    'unavailable',
    `The token did not answer (${message}). Each secret is whole; check the token and run the command again.`,
  );
}

const KINDS: Partial<Record<Refusal, FailureKind>> = {
  [Refusal.INVALID]: 'usage',
  [Refusal.TOO_LARGE]: 'usage',
  [Refusal.NOT_FOUND]: 'notFound',
  [Refusal.VERSION_CONFLICT]: 'conflict',
};

export function explainRefusal(path: string, { reason, message }: Refused): Failure {
  return new Failure(KINDS[reason] ?? 'failed', `${path} was not changed: ${message}.`);
}
