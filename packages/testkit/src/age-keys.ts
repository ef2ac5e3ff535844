import { runCommand } from './run-command.ts';

/** From the stock `age-keygen`: the text of an identity file, and its recipient. */
export async function createAgeKeys(): Promise<{ identity: string; recipient: string }> {
  const { stdout: identity } = await runCommand('age-keygen', []);
  const { stdout } = await runCommand('age-keygen', ['-y'], { input: identity });
  return { identity, recipient: stdout.trim() };
}
