import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';

/** One small file for each kubeconfig context, holding `namespace/name`. Tokens are never saved. */
function fileFor(context: string): string {
  return join(homedir(), '.kube', 'hsm', `${encodeURIComponent(context)}.account`);
}

export function savedAccount(context: string): string | undefined {
  try {
    return readFileSync(fileFor(context), 'utf8').trim() || undefined;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

export function saveAccount(context: string, account: string): void {
  mkdirSync(dirname(fileFor(context)), { recursive: true, mode: 0o700 });
  writeFileSync(fileFor(context), `${account}\n`);
}

export function forgetAccount(context: string): void {
  rmSync(fileFor(context), { force: true });
}
