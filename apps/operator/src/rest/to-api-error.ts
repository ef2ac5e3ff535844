import { ApiError, requestTooLarge } from '@hsm/api/rest/api-error';
import type { FastifyError } from 'fastify';
import { AdminRefusal } from '../fleet/fleet.ts';
import type { Route } from './route.ts';

const MAX_DETAIL_LENGTH = 300;

/** The one place where a thrown error becomes a reply. An unexpected error's text is not passed on. */
export function toApiError(error: unknown, codes: Route['codes'] = {}): ApiError {
  const { malformed = 'invalid_request', refusal = 'refused', fault = 'internal_error' } = codes;
  if (error instanceof ApiError) return error;
  if (error instanceof AdminRefusal) return new ApiError(refusal, error.message);

  const { statusCode, validation, validationContext } = error as Partial<FastifyError>;
  const [issue] = validation ?? [];
  if (issue) {
    const detail = `${validationContext}${issue.instancePath.replace(/\/$/, '')}: ${issue.message}`;
    return new ApiError(malformed, `Bad ${detail.slice(0, MAX_DETAIL_LENGTH)}.`);
  }
  if (statusCode === 413) return requestTooLarge();
  if (statusCode !== undefined && statusCode < 500) {
    return new ApiError(
      malformed,
      'The request needs a well-formed URL, and any body must be JSON in UTF-8.',
    );
  }
  const message =
    'The operator met a fault, which its log describes. A change may or may not have been made.';
  return new ApiError(fault, message, { cause: error });
}
