import { isKubeError } from '@hsm/runtime/kube/error';
import type { Outcome } from '@hsm/runtime/status';

const STATES = {
  Synced: 'converged',
  Pushed: 'converged',
  Ready: 'converged',
  DeviceUnavailable: 'waiting',
  DeviceStale: 'waiting',
  SecretNotFound: 'waiting',
  TargetNotFound: 'waiting',
  SourceNotReady: 'waiting',
  SyncFailed: 'waiting',
  PartiallyReady: 'waiting',
  NotReady: 'waiting',
  AccessDenied: 'stalled',
  Suspended: 'stalled',
  SecretUnreadable: 'stalled',
  KeyNotFound: 'stalled',
  TemplateError: 'stalled',
  InvalidSecret: 'stalled',
  SecretConflict: 'stalled',
  ConfigMapConflict: 'stalled',
  GenerateRefused: 'stalled',
  PushNotAllowed: 'stalled',
  PathConflict: 'stalled',
  WriteRefused: 'stalled',
} as const satisfies Record<string, Outcome['state']>;

export type Reason = keyof typeof STATES;

export interface Verdict extends Outcome<Reason> {
  /** No change that we watch will end it, so it is tried again after a back-off. */
  readonly retry?: boolean;
}

export function verdict(reason: Reason, message: string, options?: { retry: boolean }): Verdict {
  return { state: STATES[reason], reason, message, ...options };
}

export function isVerdict(result: object): result is Verdict {
  return 'state' in result && 'reason' in result;
}

/** Only a `KubeError` is known to hold no value, so any other fault is left to the log. */
export function causeOf(error: unknown): string {
  return isKubeError(error) ? error.message : "the operator's log has the cause";
}

export function verdictOnFault(error: unknown): Verdict {
  if (isKubeError(error, 422)) {
    return verdict('InvalidSecret', `Kubernetes refused the result as invalid: ${error.message}`, {
      retry: true,
    });
  }
  return verdict('SyncFailed', `Could not sync, and will try again: ${causeOf(error)}`, { retry: true });
}

export const suspended = verdict('Suspended', 'Nothing is synced until spec.suspend is set to false.');

const MAX_LISTED = 20;

/** Names for a message, which must stay short however many there are. */
export function listed(names: readonly string[]): string {
  const shown = names.slice(0, MAX_LISTED).join(', ');
  return names.length > MAX_LISTED ? `${shown} and ${names.length - MAX_LISTED} more` : shown;
}
