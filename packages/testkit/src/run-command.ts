import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';

export interface CommandOptions {
  input?: string | Uint8Array;
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Return a failure instead of throwing it. */
  allowFailure?: boolean;
  timeoutMs?: number;
}

export interface CommandResult {
  /** Null when a signal ended the command. */
  code: number | null;
  stdout: string;
  stdoutBytes: Buffer;
  stderr: string;
}

export type Runner = (args: readonly string[], options?: CommandOptions) => Promise<CommandResult>;

/** Runs a program to its end, without a shell. */
export async function runCommand(
  command: string,
  args: readonly string[],
  { input, env, cwd, allowFailure = false, timeoutMs = 150_000 }: CommandOptions = {},
): Promise<CommandResult> {
  const child = spawn(command, args, { cwd, env: { ...process.env, ...env } });
  // `spawn`'s own timeout keeps running when the program cannot be started.
  using _deadline = setTimeout(() => child.kill('SIGKILL'), timeoutMs);
  // A command may exit without reading its input; its exit code tells the story.
  child.stdin.on('error', () => {}).end(input);
  const [stdoutBytes, stderr] = await Promise.all([
    buffer(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  const stdout = stdoutBytes.toString();
  const line = [command, ...args].join(' ');
  // Even where a failure is allowed: a hang must not pass for a refusal.
  if (child.killed) throw new Error(`${line} did not end within ${timeoutMs} ms\n${stdout}${stderr}`);
  if (child.exitCode !== 0 && !allowFailure) {
    const ending = child.signalCode ?? `exit code ${child.exitCode}`;
    throw new Error(`${line} ended with ${ending}\n${stdout}${stderr}`);
  }
  return { code: child.exitCode, stdout, stdoutBytes, stderr };
}

/** Binds a program to an environment, which each call may extend. */
export function runnerFor(command: string, env: NodeJS.ProcessEnv): Runner {
  return (args, options) => runCommand(command, args, { ...options, env: { ...env, ...options?.env } });
}
