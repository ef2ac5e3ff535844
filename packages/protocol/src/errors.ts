import { ClientError, ServerError, Status } from 'nice-grpc-common';

/** How a call to an agent can fail. Only after `interrupted` and `unreachable` may it have taken effect. */
const STATUSES = {
  /** The token is not plugged in. */
  absent: Status.NOT_FOUND,
  /** The token is not in a state to do this. */
  notReady: Status.FAILED_PRECONDITION,
  /** The request breaks a rule or a limit. */
  invalid: Status.INVALID_ARGUMENT,
  /** The caller is not the operator. */
  forbidden: Status.PERMISSION_DENIED,
  /** The token failed during the call. */
  interrupted: Status.ABORTED,
  /** No answer came. */
  unreachable: Status.UNAVAILABLE,
} as const;

export type FailureKind = keyof typeof STATUSES;

/** For the agent to throw. The message reaches status and logs, so it must hold no value or PIN. */
export function agentError(kind: FailureKind, message: string): ServerError {
  return new ServerError(STATUSES[kind], message);
}

/** What the error of a call to an agent means. */
export function agentFailure(error: unknown): { kind: FailureKind; message: string } {
  if (!(error instanceof ClientError)) return { kind: 'unreachable', message: 'The agent did not answer' };
  const kind = (Object.keys(STATUSES) as FailureKind[]).find((each) => STATUSES[each] === error.code);
  return { kind: kind ?? 'unreachable', message: error.details };
}
