export const EXIT_CODES = {
  failed: 1,
  usage: 2,
  notFound: 3,
  denied: 4,
  unavailable: 5,
  conflict: 6,
  interrupted: 130,
} as const;

export type FailureKind = keyof typeof EXIT_CODES;

/** Ends the command. The message says what to do next, and never holds a value or a PIN. */
export class Failure extends Error {
  override readonly name = 'Failure';
  readonly kind: FailureKind;

  constructor(kind: FailureKind, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}
