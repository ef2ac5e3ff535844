import { CardError } from './card.ts';
import type { TokenInfo, Tries } from './token-info.ts';

/** A PIN that the token refused (`REJECTED`), or that was kept from it (`NOT_TRIED`). */
export class PinError extends Error {
  override readonly name = 'PinError';
  readonly outcome: 'REJECTED' | 'NOT_TRIED';

  constructor(outcome: PinError['outcome'], message: string) {
    super(message);
    this.outcome = outcome;
  }
}

export function checkPinLength({ minPinLength, maxPinLength }: TokenInfo, pin: string): void {
  const length = Buffer.byteLength(pin);
  if (length === 0 || length < minPinLength || (maxPinLength > 0 && length > maxPinLength)) {
    throw new PinError('NOT_TRIED', `The token takes a PIN of ${minPinLength} to ${maxPinLength} bytes`);
  }
}

export function checkTriesLeft(name: 'PIN' | 'SO PIN', tries: Tries, allowFinalTry = false): void {
  if (tries === 'NONE') throw new PinError('NOT_TRIED', `The token's ${name} is locked`);
  if (tries === 'FINAL' && !allowFinalTry) {
    throw new PinError(
      'NOT_TRIED',
      `The token has one ${name} try left, which is not spent without a person's word`,
    );
  }
}

/** Turns the token's verdict on a PIN into a `PinError`. Any other failure leaves the outcome unknown. */
export async function presentPin(name: 'PIN' | 'SO PIN', call: Promise<void>): Promise<void> {
  try {
    await call;
  } catch (error) {
    switch (error instanceof CardError && error.code) {
      case 'CKR_PIN_INCORRECT':
      case 'CKR_PIN_LOCKED':
        throw new PinError('REJECTED', `The token rejected the ${name}`);
      case 'CKR_PIN_LEN_RANGE':
      case 'CKR_PIN_INVALID':
        throw new PinError('NOT_TRIED', `The token's rules do not allow this ${name}`);
      case 'CKR_FUNCTION_NOT_SUPPORTED':
        throw new PinError('NOT_TRIED', "The token's PKCS#11 module cannot do this");
      default:
        throw error;
    }
  }
}
