import type { CardKind, CardProfile } from './card.ts';

export type Tries = 'FULL' | 'LOW' | 'FINAL' | 'NONE';

/** What a token says of itself before any PIN. */
export interface TokenInfo {
  readonly slotId: number;
  /** For a smart card, the reader's name. */
  readonly slotDescription: string;
  readonly serial: string;
  readonly label: string;
  readonly manufacturer: string;
  readonly model: string;
  readonly firmwareVersion: string;
  readonly minPinLength: number;
  readonly maxPinLength: number;
  readonly pinTries: Tries;
  readonly soPinTries: Tries;
  /** Has no user PIN. A blank Pico already calls itself initialised, so that flag says nothing. */
  readonly blank: boolean;
  readonly profile: CardProfile;
}

export const PICO_SERIAL = 'ESPICOHSMTR';

/** A Pico speaks the same protocol, and has the same rules for PINs. */
export function isSmartCardHsm(kind: CardKind): boolean {
  return kind === 'pico' || kind === 'smartcard-hsm';
}

/**
 * The USB serial in a PC/SC reader's name, such as `Pico Key (E661) 00 00`. OpenSC cuts the name to 64 bytes,
 * which can leave only the serial's start, or none of it.
 */
export function readerSerial({ slotDescription }: TokenInfo): { serial: string; whole: boolean } | undefined {
  const whole = /\(([^()]+)\)[ \dA-F.]*$/.exec(slotDescription)?.[1];
  if (whole) return { serial: whole.trim(), whole: true };
  if (!slotDescription.endsWith('...')) return undefined;
  return { serial: /\(([^()]*)\.{3}$/.exec(slotDescription)?.[1]?.trim() ?? '', whole: false };
}

/** Names a token that is not known by its USB serial. Empty for a slot that holds nothing to name. */
export function tokenName(token: TokenInfo): string {
  const identifies = token.serial !== '' && token.serial !== PICO_SERIAL;
  return identifies ? token.serial : readerSerial(token)?.serial || token.serial;
}
