import type { Written } from '@hsm/api/rest/secret-schemas';
import { refOf } from '@hsm/runtime/kube/kind';
import { count, say, warn } from '@hsm/terminal/output';
import { type OutputFormat, show } from '@hsm/terminal/show';

/** Prints the outcome of a write. `done` is what to say if it changed something. */
export function reportWrite(format: OutputFormat, written: Written, done: string): void {
  show(format, written, () => {
    const where = `${count(written.tokens.length, 'token')} of HSMDevice ${refOf(written.device).name}`;
    if (written.changed) say(`${done} on ${where}.`);
    else say(written.keys > 0 ? `${written.path} is unchanged.` : `There was no secret at ${written.path}.`);
  });
  warnOfMissedTokens([written]);
}

export function warnOfMissedTokens(writes: readonly Written[]): void {
  const missed = new Map(
    writes.flatMap(({ missed }) => missed).map(({ token, message }) => [token, message]),
  );
  for (const [token, message] of missed) warn(`token ${token} does not have this change yet: ${message}`);
}
