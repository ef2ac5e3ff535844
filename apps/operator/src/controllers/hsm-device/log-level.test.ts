import { expect, test } from '@jest/globals';
import { logLevelFor } from './log-level.ts';

test.each([
  ['NoToken', 119, 'info'],
  ['AgentUnreachable', 5, 'info'],
  ['NoToken', 121, 'error'],
  ['PinRejected', 5, 'error'],
  ['Opening', 3600, 'info'],
] as const)('%s after %d s is logged as %s', (reason, seconds, level) => {
  expect(logLevelFor({ reason, message: '' }, seconds * 1000)).toBe(level);
});
