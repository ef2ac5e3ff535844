import { ApiError, ApiUnreachable, type ErrorCode } from '@hsm/api/rest/api-error';
import { KubeError } from '@hsm/runtime/kube/error';
import { Failure, type FailureKind } from '@hsm/terminal/failure';

const KIND_BY_STATUS: Partial<Record<number, FailureKind>> = {
  400: 'usage',
  401: 'denied',
  403: 'denied',
  404: 'notFound',
  409: 'conflict',
  413: 'usage',
  422: 'usage',
  503: 'unavailable',
};

const DOCTOR = 'Run kubectl hsm doctor to find the cause.';

const NEXT_STEP: Partial<Record<ErrorCode, string>> = {
  device_required: 'Add --device NAME. kubectl hsm devices lists them.',
  ambiguous_path: 'Add --device NAME.',
  device_not_found: 'kubectl hsm devices lists the devices that you may see.',
  secret_not_found: 'kubectl hsm list shows the paths that you may see.',
  route_not_found: 'The operator may be older than this plugin. Upgrade it.',
  forbidden: 'kubectl hsm auth status shows who you are and what you may do.',
  version_conflict: 'Look at it again, then repeat the command.',
  no_agents: DOCTOR,
  secret_unreadable: DOCTOR,
  device_stale: 'kubectl hsm mirror status shows what each token holds.',
  no_room: 'kubectl hsm status shows the room left.',
};

/** Turns anything that a command throws into an exit code and a message that says what to do next. */
export function explain(error: unknown): Failure {
  if (error instanceof Failure) return error;
  if (error instanceof ApiError) {
    const nextStep = error.message.includes('kubectl hsm') ? undefined : NEXT_STEP[error.code];
    const message = [error.message, nextStep].filter(Boolean).join('\n');
    return new Failure(KIND_BY_STATUS[error.status] ?? 'failed', message);
  }
  if (error instanceof ApiUnreachable) {
    if (error.cause instanceof Failure || error.cause instanceof KubeError) return explain(error.cause);
    const detail = error.cause instanceof Error ? ` (${error.cause.message})` : '';
    return new Failure(
      'unavailable',
      `${error.message}${detail}\nIf this was a change, check whether it was made. ${DOCTOR}`,
    );
  }
  if (error instanceof KubeError) {
    return error.code === 401
      ? new Failure('denied', 'The cluster does not accept your credentials. Sign in again.')
      : new Failure(KIND_BY_STATUS[error.code] ?? 'failed', `Kubernetes refused ${error.message}`);
  }
  if (!(error instanceof Error)) return new Failure('failed', String(error));
  const advice = connectionAdvice(error);
  if (!advice) return new Failure('failed', error.message, { cause: error });
  const cause = error instanceof AggregateError ? String(error.errors[0]) : error.message;
  return new Failure('unavailable', `The cluster cannot be reached: ${cause}\n${advice}`);
}

function connectionAdvice({ code = '', message }: NodeJS.ErrnoException): string | undefined {
  if (/^Bad response: \d+$|^Socks|^Proxy/.test(message)) {
    return "The proxy did not connect. Check the kubeconfig's proxy-url, or HTTPS_PROXY and NO_PROXY.";
  }
  if (/CERT|TLS|SSL|SIGNATURE/.test(code)) return "Check the kubeconfig's certificates and server address.";
  if (/^E(?:CONN|HOST|NET|NOTFOUND|AI_|TIMEDOUT|PIPE)/.test(code) || message.endsWith('did not answer')) {
    return 'See kubectl cluster-info.';
  }
  return undefined;
}
