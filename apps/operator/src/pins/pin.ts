import { createHmac } from 'node:crypto';
import type { Secret } from '@hsm/runtime/kube/kinds';

export interface Pin {
  /** Names the PIN in records and reports. It is keyed, since a plain hash of six digits hides nothing. */
  readonly id: string;
  readonly value: string;
}

export interface PinSource {
  readonly namespace: string;
  readonly name: string;
  readonly key: string;
}

export function toPin(checksumKey: Buffer, value: string): Pin {
  const mac = (text: string) => createHmac('sha256', checksumKey).update(text).digest('hex');
  return { id: `${mac('pin-key').slice(0, 8)}.${mac(`pin:${value}`).slice(0, 32)}`, value };
}

/** An id starts by naming its key, since ids from before and after the loss of a key say nothing of each other. */
export const areComparable = (id: string, other: string) => id.split('.')[0] === other.split('.')[0];

/** `echo` and editors end a file with a line break, which would cost a try if it were sent. */
export function pinTextIn(secret: Secret | undefined, key: string): string | undefined {
  const data = secret?.data ?? {};
  if (!Object.hasOwn(data, key)) return undefined;
  return new TextDecoder().decode(Buffer.from(data[key] ?? '', 'base64')).replace(/\r?\n$/, '');
}

/** Anything else is a sign of a damaged or UTF-16 file, and would not survive a trip through a Secret. */
export const isPinText = (text: string) => /^[^\p{Cc}\p{Cs}\uFEFF\uFFFD]+$/u.test(text);

export const describeSource = ({ namespace, name, key }: PinSource) =>
  `key ${key} of Secret ${namespace}/${name}`;

/** Says which of a token's rules the PIN breaks, if any. A limit of 0 is unknown. */
export function brokenRule(
  pin: Pin,
  { serial, minPinLength, maxPinLength }: { serial: string; minPinLength: number; maxPinLength: number },
): string | undefined {
  const length = Buffer.byteLength(pin.value);
  if (length >= minPinLength && (maxPinLength === 0 || length <= maxPinLength)) return undefined;
  return `Token ${serial} takes a PIN of ${minPinLength} to ${maxPinLength} bytes`;
}
