import type { BackupSecret } from '@hsm/api/backup/backup';
import type { KeyDiff } from '@hsm/api/backup/diff-keys';
import { planRestore } from '@hsm/api/backup/plan-restore';
import type { Command } from 'commander';
import { Failure } from './failure.ts';
import type { OutputOptions } from './options.ts';
import { count, say, some, table } from './output.ts';
import { confirm, hasTerminal } from './prompts.ts';
import { sayBeside, show } from './show.ts';

export interface PlanOptions extends OutputOptions {
  readonly overwrite?: boolean;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function addPlanOptions(command: Command): Command {
  return command
    .option('--overwrite', 'replace stored secrets that differ')
    .option('-y, --yes', 'do not ask before overwriting')
    .option('--dry-run', 'only show the plan');
}

/**
 * Shows what storing `incoming` would do, has `write` do it, and reports.
 * `stored` is as for `planRestore`. `write` gives the reason for each path that it could not store.
 */
export async function runPlan<Secret extends Pick<BackupSecret, 'path' | 'data'>>(
  incoming: readonly Secret[],
  stored: (path: string) => ReadonlyMap<string, Uint8Array> | undefined,
  write: (secrets: readonly Secret[]) => Promise<ReadonlyMap<string, string>>,
  { output, overwrite = false, dryRun = false, yes }: PlanOptions,
): Promise<void> {
  const steps = planRestore(incoming, stored, { overwrite });
  const {
    create = [],
    overwrite: replace = [],
    keep = [],
    same = [],
  } = Object.groupBy(steps, (step) => step.action);
  const rows = [...create, ...replace, ...keep].map((step) => [
    step.action,
    step.secret.path,
    some(markedKeys(step.diff)),
  ]);
  if (rows.length > 0) sayBeside(output, table([['ACTION', 'PATH', 'KEYS'], ...rows]));
  sayBeside(
    output,
    `${create.length} new, ${replace.length} to overwrite, ${keep.length} different and kept, ${same.length} already the same.`,
  );

  const writes = dryRun ? [] : [...create, ...replace].map(({ secret }) => secret);
  if (!dryRun && replace.length > 0 && hasTerminal() && !yes) {
    await confirm(`Overwrite ${count(replace.length, 'secret')}?`, '--yes');
  }
  const errors = writes.length > 0 ? await write(writes) : new Map<string, string>();
  const written = writes.length - errors.size;
  const secrets = steps.map(({ action, secret: { path }, diff }) => ({
    path,
    action,
    ...diff,
    error: errors.get(path),
  }));
  show(output, { dryRun, written, secrets }, () =>
    say(dryRun ? 'Dry run: nothing was changed.' : `Stored ${count(written, 'secret')}.`),
  );

  if (errors.size > 0) throw notStored(errors);
  if (keep.length > 0 && !dryRun) {
    const paths = some(keep.map(({ secret }) => secret.path));
    throw new Failure(
      'conflict',
      `The token keeps its own values for ${paths}. Add --overwrite to replace them.`,
    );
  }
}

function notStored(errors: ReadonlyMap<string, string>): Failure {
  const pathsByReason = Map.groupBy(errors.keys(), (path) => errors.get(path));
  const lines = [...pathsByReason].map(([reason, paths]) => `  ${some(paths, 3)}: ${reason}`);
  return new Failure('failed', `${count(errors.size, 'secret')} could not be stored:\n${lines.join('\n')}`);
}

/** `+new`, `~changed` and `-removed`: key names only. */
export function markedKeys({ added, changed, removed }: KeyDiff): string[] {
  return [
    ...added.map((key) => `+${key}`),
    ...changed.map((key) => `~${key}`),
    ...removed.map((key) => `-${key}`),
  ];
}
