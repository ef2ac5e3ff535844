import type { KeyDiff } from '@hsm/api/backup/diff-keys';
import type { Written } from '@hsm/api/rest/secret-schemas';
import { count, say, warn } from '../terminal/output.ts';
import { type OutputFormat, show } from '../terminal/show.ts';

/** Prints the outcome of a write. `done` is what to say if it changed something. */
export function reportWrite(format: OutputFormat, written: Written, done: string): void {
  show(format, written, () => {
    if (written.changed) say(`${done} on ${count(written.tokens.length, 'token')}.`);
    else say(`${written.path} is unchanged.`);
  });
  warnOfMissedTokens([written]);
}

export function warnOfMissedTokens(writes: readonly Written[]): void {
  const missed = new Map(
    writes.flatMap(({ missed }) => missed).map(({ token, message }) => [token, message]),
  );
  for (const [token, message] of missed) warn(`token ${token} does not have this change yet: ${message}`);
}

/** `+new`, `~changed` and `-removed`: key names only. */
export function markedKeys({ added, changed, removed }: KeyDiff): string[] {
  return [
    ...added.map((key) => `+${key}`),
    ...changed.map((key) => `~${key}`),
    ...removed.map((key) => `-${key}`),
  ];
}
