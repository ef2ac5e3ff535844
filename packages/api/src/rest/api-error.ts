/** Every error code and its HTTP status. The upper-case ones are spelt as the predecessor spelt them. */
export const ERROR_STATUS = {
  INVALID_REQUEST: 400,
  invalid_request: 400,
  parse_error: 400,
  missing_path: 400,
  missing_key: 400,
  missing_old_pin: 400,
  missing_new_pin: 400,
  invalid_pin_change: 400,
  invalid_secret: 400,
  device_required: 400,
  MISSING_AUTH_HEADER: 401,
  INVALID_AUTH_FORMAT: 401,
  INVALID_TOKEN: 401,
  TOKEN_GENERATION_FAILED: 401,
  forbidden: 403,
  route_not_found: 404,
  device_not_found: 404,
  secret_not_found: 404,
  key_not_found: 404,
  metadata_not_found: 404,
  checksum_not_found: 404,
  version_conflict: 409,
  ambiguous_path: 409,
  read_only: 409,
  refused: 409,
  too_large: 413,
  secret_unreadable: 500,
  write_failed: 500,
  delete_failed: 500,
  delete_key_failed: 500,
  info_failed: 500,
  pin_change_failed: 500,
  internal_error: 500,
  no_agents: 503,
  device_stale: 503,
  mirror_unavailable: 503,
  auth_unavailable: 503,
  no_room: 507,
} as const;

export type ErrorCode = keyof typeof ERROR_STATUS;

/** A failure that the API reports. Its message never holds a value or a PIN. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }

  get status(): number {
    return ERROR_STATUS[this.code];
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

export function requestTooLarge(): ApiError {
  return new ApiError('too_large', 'A request holds at most 8 MiB. Send it in parts.');
}

/** No answer came from the API, so a write may or may not have been made. */
export class ApiUnreachable extends Error {
  override readonly name = 'ApiUnreachable';
}
