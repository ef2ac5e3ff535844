import type { TokenOverview } from './rest/device-schemas.ts';

export const NEARLY_FULL = 0.85;

/** The share of a token's room that is in use; unset if it has no known limit. */
export function fullness({ room }: TokenOverview): number | undefined {
  return room?.totalBytes ? Math.min(1, room.usedBytes / room.totalBytes) : undefined;
}
