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

/** The USB serial in a PC/SC reader's name. PKCS#11 cuts the name at 64 bytes, so it may be only a prefix. */
export function readerSerial({ slotDescription }: TokenInfo): { serial: string; whole: boolean } | undefined {
  const [, whole, cut] = /\(([^()]+)\)[ \dA-F.]*$|\(([^().]{4,})\.*$/.exec(slotDescription) ?? [];
  const serial = (whole ?? cut)?.trim();
  return serial ? { serial, whole: whole !== undefined } : undefined;
}

/** Names a token that is not known by its USB serial. Empty for a slot that holds nothing to name. */
export function tokenName(token: TokenInfo): string {
  const identifies = token.serial !== '' && token.serial !== PICO_SERIAL;
  return identifies ? token.serial : (readerSerial(token)?.serial ?? token.serial);
}
