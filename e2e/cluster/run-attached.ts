import { spawn } from 'node:child_process';
import { once } from 'node:events';

/** Runs a command on our terminal, and resolves with its exit code. */
export async function runAttached(
  [command = '', ...args]: string[],
  env: NodeJS.ProcessEnv = {},
): Promise<number> {
  const child = spawn(command, args, { stdio: 'inherit', env: { ...process.env, ...env } });
  const [code] = (await once(child, 'exit')) as [number | null];
  return code ?? 1;
}
