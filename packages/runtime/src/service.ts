import { setMaxListeners } from 'node:events';
import type { Log } from './log.ts';

const DRAIN_DEADLINE_MS = 20_000;

/** Runs a long-lived process: SIGTERM or SIGINT aborts the signal, and it exits when `serve` ends or anything fails. */
export async function runService(log: Log, serve: (signal: AbortSignal) => Promise<void>): Promise<never> {
  const fail = (error: unknown): never => {
    // Node's own report would print every property of the error, and those can hold values.
    const frames =
      error instanceof Error ? error.stack?.split('\n').filter((line) => line.startsWith('    at ')) : [];
    log.error('Stopping after a fault', { error, stack: frames?.join('\n') });
    process.exit(1);
  };
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  process.on('uncaughtException', fail);
  for (const name of ['SIGTERM', 'SIGINT']) {
    process.once(name, () => {
      log.info('Shutting down', { signal: name });
      stopping.abort();
      setTimeout(() => fail(new Error('Work under way did not end in time')), DRAIN_DEADLINE_MS);
    });
  }
  await serve(stopping.signal).catch((error: unknown) => {
    // A start-up that was told to stop has not failed.
    if (!stopping.signal.aborted || error !== stopping.signal.reason) fail(error);
  });
  process.exit(0);
}
