import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Failure } from './failure.ts';
import { printable } from './printable.ts';

/** Lines that arrive this close together were pasted, not typed. */
const PASTE_GAP_MS = 30;

export function hasTerminal(): boolean {
  return process.stdin.isTTY === true;
}

/** Reads one line from the terminal, or from a pipe. `otherwise` says how to do without. */
export async function ask(question: string, otherwise: string): Promise<string> {
  const reader = createInterface({ input: process.stdin, output: process.stderr, terminal: hasTerminal() });
  try {
    reader.setPrompt(printable(question));
    reader.prompt();
    return await new Promise((resolve, reject) => {
      reader.once('line', (line) => {
        // A pipe has no echo to end the prompt's line.
        if (!hasTerminal()) process.stderr.write('\n');
        resolve(line);
      });
      reader.once('SIGINT', () => reject(new Failure('interrupted', 'Cancelled.')));
      reader.once('close', () => reject(new Failure('usage', `No answer was given. ${otherwise}`)));
    });
  } catch (error) {
    process.stderr.write('\n');
    throw error;
  } finally {
    reader.close();
  }
}

export async function confirm(question: string, flag: string): Promise<void> {
  const answer = await ask(`${question} [y/N] `, `Add ${flag} to go ahead without asking.`);
  if (!/^y(?:es)?$/i.test(answer.trim())) throw new Failure('failed', 'Cancelled. Nothing was changed.');
}

/** Reads one line from the terminal without showing it. */
export async function askHidden(question: string, otherwise: string): Promise<string> {
  if (!hasTerminal()) throw new Failure('usage', `There is no terminal to ask on. ${otherwise}`);
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const reader = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
  process.stderr.write(printable(question));
  const lines: string[] = [];
  try {
    await new Promise<void>((resolve, reject) => {
      const cancel = () => reject(new Failure('interrupted', 'Cancelled.'));
      reader.on('line', (line) => (lines.push(line), resolve()));
      reader.once('SIGINT', cancel).once('close', cancel);
    });
    // The rest of a paste is swallowed here; otherwise the shell would get it.
    for (let seen = 0; seen < lines.length; await sleep(PASTE_GAP_MS)) seen = lines.length;
    const [answer, ...rest] = [...lines, reader.line];
    if (rest.some(Boolean)) throw new Failure('usage', `A prompt takes one line, not several. ${otherwise}`);
    return answer;
  } finally {
    reader.close();
    process.stderr.write('\n');
  }
}

export async function askHiddenTwice(noun: string, otherwise: string): Promise<string> {
  const answer = await askHidden(`${noun}: `, otherwise);
  if (answer !== (await askHidden(`${noun} again: `, otherwise))) {
    throw new Failure('usage', 'The two entries differ. Nothing was changed.');
  }
  return answer;
}
