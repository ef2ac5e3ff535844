import type { OperatorContext } from '../context.ts';
import { LiveFleet } from './live-fleet.ts';
import { registerFleetMetrics } from './metrics.ts';

/** Resolves once the caches are filled. Agents report later: see `Device.settled`. */
export async function startFleet(context: OperatorContext): Promise<LiveFleet> {
  const fleet = new LiveFleet(context);
  registerFleetMetrics(fleet);
  await fleet.start();
  return fleet;
}
