export interface FailureStatus {
  code?: number;
  reason?: string;
  message?: string;
  details?: { causes?: { reason?: string; field?: string }[] };
}

// The server's message about one of these can quote the whole object, values included.
const SENSITIVE_PATH = /\/(secrets|configmaps|tokenreviews|token)(\/|$)/;

/** A refusal by the API server. Its message never holds a value, so it is safe to log and publish. */
export class KubeError extends Error {
  override readonly name = 'KubeError';
  readonly code: number;
  /** Such as `NotFound`, `AlreadyExists`, `Conflict`, `Forbidden` or `Invalid`. */
  readonly reason: string;
  readonly causes: readonly { reason?: string; field?: string }[];

  constructor(method: string, path: string, code: number, status: FailureStatus) {
    const reason = status.reason ?? 'Unknown';
    const causes = (status.details?.causes ?? []).map((cause) => ({
      reason: cause.reason,
      field: cause.field,
    }));
    const detail = SENSITIVE_PATH.test(path)
      ? causes.map((cause) => [cause.field, cause.reason].filter(Boolean).join(' ')).join(', ')
      : status.message?.slice(0, 1000);
    super(`${method} ${path}: ${code} ${reason}${detail ? `: ${detail}` : ''}`);
    this.code = code;
    this.reason = reason;
    this.causes = causes;
  }
}

export function isKubeError(error: unknown, ...codes: number[]): error is KubeError {
  return error instanceof KubeError && (codes.length === 0 || codes.includes(error.code));
}

/** `JSON.parse`, but its error does not quote the text. */
export function parseReply<T>(text: string): T {
  try {
    return JSON.parse(text) as T;
  } catch {
    throw new Error('The API server sent a reply that is not JSON');
  }
}
