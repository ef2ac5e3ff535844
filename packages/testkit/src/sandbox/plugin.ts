import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { eventually } from '../eventually.ts';
import { builtPrograms } from '../repository.ts';
import type { CommandOptions } from '../run-command.ts';
import type { Sandbox } from './sandbox.ts';

/** Split at spaces if it is one text. */
type Line = string | readonly string[];

const words = (line: Line) => (typeof line === 'string' ? line.split(' ') : line);
const WITH_TERMINAL = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';

/** Ways to run the built plugin against a sandbox, with a home folder of its own. */
export function pluginOn(
  sandbox: Pick<Sandbox, 'dir' | 'hsm' | 'kubeconfigPath'>,
  kubeconfig = sandbox.kubeconfigPath,
) {
  const env = { HOME: sandbox.dir, KUBECONFIG: kubeconfig };
  const run = (line: Line, options: CommandOptions = {}) =>
    sandbox.hsm(words(line), { cwd: sandbox.dir, ...options, env: { ...env, ...options.env } });

  function start(command: string, args: readonly string[], extraEnv?: NodeJS.ProcessEnv) {
    const child = spawn(command, args, { cwd: sandbox.dir, env: { ...process.env, ...env, ...extraEnv } });
    const output = { stdout: '', stderr: '' };
    child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
    return { child, output, ended: once(child, 'close').then(() => child.exitCode) };
  }

  return {
    /** Throws unless it exits with 0. */
    run,
    attempt: (line: Line, options?: CommandOptions) => run(line, { ...options, allowFailure: true }),
    json: async (line: Line): Promise<unknown> =>
      JSON.parse((await run([...words(line), '-o', 'json'])).stdout),
    inBackground: (line: Line, extraEnv?: NodeJS.ProcessEnv) =>
      start(process.execPath, [builtPrograms['kubectl-hsm'], ...words(line)], extraEnv),

    /** Runs on a pseudo-terminal, and types each answer when its prompt appears. */
    async onTerminal(line: Line, dialogue: readonly (readonly [prompt: string, keys: string])[] = []) {
      const program = [process.execPath, builtPrograms['kubectl-hsm'], ...words(line)];
      const { child, output, ended } = start('python3', ['-c', WITH_TERMINAL, ...program], { TERM: 'xterm' });
      try {
        let seen = 0;
        for (const [prompt, keys] of dialogue) {
          await eventually(() => {
            if (!output.stdout.includes(prompt, seen))
              throw new Error(`No "${prompt}" in:\n${output.stdout}`);
          });
          seen = output.stdout.length;
          child.stdin.write(keys);
        }
        return { code: await ended, screen: output.stdout };
      } finally {
        child.kill();
      }
    },

    /** Saves a file in the folder where the plugin runs, and gives its name. */
    async file(content: string | Uint8Array, name: string = randomUUID()): Promise<string> {
      await writeFile(join(sandbox.dir, name), content);
      return name;
    },
  };
}
