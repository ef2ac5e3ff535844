import { isFleeting, stateOf, type Problem } from '../../fleet/problem.ts';

export const START_UP_MS = 120_000;

/** Agents and tokens take a while to come up, so at first their absence is no fault. */
export function logLevelFor(problem: Problem | undefined, uptimeMs: number): 'info' | 'error' {
  if (!problem || isFleeting(problem.reason)) return 'info';
  return stateOf(problem) === 'waiting' && uptimeMs < START_UP_MS ? 'info' : 'error';
}
