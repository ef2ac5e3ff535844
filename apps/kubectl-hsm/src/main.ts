import { CommanderError } from 'commander';
import { explain } from './explain.ts';
import { EXIT_CODES } from './failure.ts';
import { createProgram } from './program.ts';
import { note } from './terminal/output.ts';

// A reader such as `head` may leave early.
process.stdout.on('error', ({ code }: NodeJS.ErrnoException) => {
  if (code === 'EPIPE') return;
  note(`Cannot write the output (${code}).`, ['red', 'Error:']);
  process.exitCode = EXIT_CODES.failed;
});

try {
  await createProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT_CODES.usage;
  } else {
    const { kind, message } = explain(error);
    note(message, ['red', 'Error:']);
    process.exitCode = EXIT_CODES[kind];
  }
}
