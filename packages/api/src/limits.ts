export const MAX_PATH_LENGTH = 253;
export const MAX_SECRET_BYTES = 1024 * 1024;
export const MAX_REQUEST_BYTES = 8 * 1024 * 1024;
