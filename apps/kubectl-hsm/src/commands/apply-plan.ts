import { planRestore, type RestoreStep } from '@hsm/api/backup/plan-restore';
import { MAX_REQUEST_BYTES } from '@hsm/api/limits';
import type { BatchChange, BatchOutcome, BatchResult, SecretMetadata } from '@hsm/api/rest/secret-schemas';
import { encodeValues } from '@hsm/api/rest/values';
import { Failure } from '../failure.ts';
import { count, note, say, some, table } from '../terminal/output.ts';
import { withProgress } from '../terminal/progress.ts';
import { confirm, hasTerminal } from '../terminal/prompts.ts';
import { isStructured, show } from '../terminal/show.ts';
import type { CommonOptions } from './define-command.ts';
import type { Stored } from './read-if-present.ts';
import { markedKeys, warnOfMissedTokens } from './report-write.ts';

export interface PlanOptions extends CommonOptions {
  readonly overwrite?: boolean;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export interface Incoming {
  readonly path: string;
  readonly data: ReadonlyMap<string, Uint8Array>;
  readonly metadata?: SecretMetadata;
}

type Send = (changes: readonly BatchChange[]) => Promise<BatchResult>;

/** Well under the API's limit, so that one batch ends within its deadline on a slow token. */
const CHANGES_PER_BATCH = 1000;
const BYTES_PER_BATCH = MAX_REQUEST_BYTES / 2;

/** Shows what storing `incoming` over `stored` would do, then does it. Shared by `restore` and `import`. */
export async function applyPlan(
  incoming: readonly Incoming[],
  stored: ReadonlyMap<string, Stored>,
  send: Send,
  options: PlanOptions,
): Promise<void> {
  const steps = planRestore(incoming, (path) => stored.get(path)?.data, { overwrite: !!options.overwrite });
  const taking = (action: RestoreStep['action']) => steps.filter((step) => step.action === action);
  const [overwrites, kept] = [taking('overwrite'), taking('keep')];
  const writes = [...taking('create'), ...overwrites];

  const shown = [...writes, ...kept].map(({ action, secret, diff }) => [
    action,
    secret.path,
    some(markedKeys(diff)),
  ]);
  const print = isStructured(options.output) ? note : say;
  if (shown.length > 0) print(table([['ACTION', 'PATH', 'KEYS'], ...shown]));
  print(
    `${taking('create').length} new, ${overwrites.length} to overwrite, ` +
      `${kept.length} different and kept, ${taking('same').length} already the same.`,
  );
  if (!options.dryRun && overwrites.length > 0 && hasTerminal() && !options.yes) {
    await confirm(`Overwrite ${count(overwrites.length, 'secret')}?`, '--yes');
  }

  const changes = writes.map(({ secret }) => replacement(secret, stored.get(secret.path)));
  const outcomes = options.dryRun ? [] : await sendAll(changes, send);
  const errors = new Map(
    outcomes.flatMap((outcome) => (outcome.success ? [] : [[outcome.path, outcome.error]])),
  );
  const written = outcomes.filter((outcome) => outcome.success);
  const secrets = steps.map(({ action, secret: { path }, diff }) => ({
    path,
    action,
    ...diff,
    error: errors.get(path),
  }));
  show(options.output, { dryRun: !!options.dryRun, written: written.length, secrets }, () => {
    say(options.dryRun ? 'Dry run: nothing was changed.' : `Stored ${count(written.length, 'secret')}.`);
  });
  warnOfMissedTokens(written);

  if (errors.size > 0) {
    const lines = [...Map.groupBy(errors, ([, { message }]) => message)].map(
      ([message, group]) =>
        `  ${some(
          group.map(([path]) => path),
          3,
        )}: ${message}`,
    );
    throw new Failure('failed', `${count(errors.size, 'secret')} could not be stored:\n${lines.join('\n')}`);
  }
  if (kept.length > 0 && !options.dryRun) {
    const paths = some(kept.map(({ secret }) => secret.path));
    throw new Failure(
      'conflict',
      `The token keeps its own values for ${paths}. Add --overwrite to replace them.`,
    );
  }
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
      const { results } = await send(batch).catch((error: unknown) => {
        if (outcomes.length > 0)
          note(`Stopped after ${count(outcomes.length, 'secret')}. Run it again to go on.`);
        throw error;
      });
      outcomes.push(...results);
    }
    return outcomes;
  });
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
