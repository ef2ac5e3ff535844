/** Each reason why a token or device is not available, and whether it needs a person. */
const STATES = {
  NamespaceNotAllowed: 'stalled',
  RecordUnreadable: 'stalled',
  PinSecretNotSet: 'stalled',
  PinSecretForbidden: 'stalled',
  PinSecretNotFound: 'stalled',
  PinInvalid: 'stalled',
  PinRejected: 'stalled',
  PinUnconfirmed: 'stalled',
  PinFinalTry: 'stalled',
  PinUnknown: 'stalled',
  LibraryNotFound: 'stalled',
  LibraryFailed: 'stalled',
  TokenLabelMismatch: 'stalled',
  DevicePathUnsupported: 'stalled',
  TokenUnidentified: 'stalled',
  TokenLocked: 'stalled',
  TokenBlank: 'stalled',
  TokenNotApproved: 'stalled',
  TokenReplaced: 'stalled',
  TokenForgotten: 'stalled',
  TokenFaulty: 'waiting',
  TokenAbsent: 'waiting',
  Opening: 'waiting',
  NoAgent: 'waiting',
  AgentUnreachable: 'waiting',
  Discovering: 'waiting',
  NoToken: 'waiting',
} as const;

export type ProblemReason = keyof typeof STATES;

export interface Problem {
  readonly reason: ProblemReason;
  readonly message: string;
}

export const stateOf = ({ reason }: Problem) => STATES[reason];

/** It ends within moments, and is no news. */
export const isFleeting = (reason: string) => reason === 'Opening' || reason === 'Discovering';

export const isProblemReason = (reason: string): reason is ProblemReason => Object.hasOwn(STATES, reason);
