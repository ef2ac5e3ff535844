import { EventEmitter, once } from 'node:events';
import type { Fleet } from '../fleet/fleet.ts';

/** Waits until `condition` holds, looking again at each change to the device. False if time runs out. */
export type Until = (device: string, condition: () => boolean, timeoutMs: number) => Promise<boolean>;

/** How long an index may trail what its agent has already answered. */
export const INDEX_LAG_MS = 2000;

export function watchFleet(fleet: Fleet): Until {
  const changes = new EventEmitter().setMaxListeners(0);
  fleet.onChange(({ device }) => changes.emit(device));

  return async (device, condition, timeoutMs) => {
    if (condition()) return true;
    const signal = AbortSignal.timeout(timeoutMs);
    do {
      await once(changes, device, { signal }).catch(() => undefined);
      if (condition()) return true;
    } while (!signal.aborted);
    return false;
  };
}
