import { MAX_REQUEST_BYTES } from '@hsm/api/limits';
import { hasCode } from '@hsm/api/rest/api-error';
import type { BatchChange, BatchOutcome, BatchResult, SecretMetadata } from '@hsm/api/rest/secret-schemas';
import { encodeValues } from '@hsm/api/rest/values';
import { count, note } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import { type PlanOptions, runPlan } from '@hsm/terminal/run-plan';
import type { Stored } from './read-if-present.ts';
import { warnOfMissedTokens } from './report-write.ts';

interface Incoming {
  readonly path: string;
  readonly data: ReadonlyMap<string, Uint8Array>;
  readonly metadata?: SecretMetadata;
}

type Send = (changes: readonly BatchChange[]) => Promise<BatchResult>;

/** Well under the API's limit, so that one batch ends within its deadline on a slow token. */
const CHANGES_PER_BATCH = 1000;
const BYTES_PER_BATCH = MAX_REQUEST_BYTES / 2;

/** Shows what storing `incoming` over `stored` would do, then does it in batches. */
export function storeMany(
  incoming: readonly Incoming[],
  stored: ReadonlyMap<string, Stored>,
  send: Send,
  options: PlanOptions,
): Promise<void> {
  async function write(secrets: readonly Incoming[]): Promise<Map<string, string>> {
    const changes = secrets.map((secret) => replacement(secret, stored.get(secret.path)));
    const outcomes = await sendAll(changes, send);
    warnOfMissedTokens(outcomes.filter((outcome) => outcome.success));
    return new Map(
      outcomes.filter((outcome) => !outcome.success).map(({ path, error }) => [path, error.message]),
    );
  }
  return runPlan(incoming, (path) => stored.get(path)?.data, write, options);
}

/** Conditional, so that a write made since the preview is never lost. */
function replacement({ path, data, metadata }: Incoming, current: Stored | undefined): BatchChange {
  const condition = current ? { ifVersion: current.version } : { ifAbsent: true };
  return { action: 'replace', path, binaryData: encodeValues(data), metadata, ...condition };
}

function sendAll(changes: readonly BatchChange[], send: Send): Promise<BatchOutcome[]> {
  return withProgress('Writing', async (report) => {
    const outcomes: BatchOutcome[] = [];
    for (const batch of inBatches(changes)) {
      report(`${outcomes.length} of ${count(changes.length, 'secret')}`);
      const results = await sendApart(batch, send).catch((error: unknown) => {
        if (outcomes.length > 0)
          note(`Stopped after ${count(outcomes.length, 'secret')}. Run it again to go on.`);
        throw error;
      });
      outcomes.push(...results);
    }
    return outcomes;
  });
}

/** The API refuses a whole batch for one secret that it cannot store, so that one is found by halving. */
async function sendApart(changes: readonly BatchChange[], send: Send): Promise<BatchOutcome[]> {
  try {
    return (await send(changes)).results;
  } catch (error) {
    if (!hasCode(error, 'invalid_secret', 'too_large')) throw error;
    const { code, message } = error;
    if (changes.length === 1)
      return changes.map(({ path }) => ({ success: false, path, error: { code, message } }));
    const half = Math.ceil(changes.length / 2);
    return [
      ...(await sendApart(changes.slice(0, half), send)),
      ...(await sendApart(changes.slice(half), send)),
    ];
  }
}

function* inBatches(changes: readonly BatchChange[]): Generator<BatchChange[]> {
  let batch: BatchChange[] = [];
  let bytes = 0;
  for (const change of changes) {
    const size = Buffer.byteLength(JSON.stringify(change));
    if (batch.length === CHANGES_PER_BATCH || (batch.length > 0 && bytes + size > BYTES_PER_BATCH)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(change);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}
