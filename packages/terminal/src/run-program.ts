import { Command, CommanderError } from 'commander';
import { EXIT_CODES, Failure } from './failure.ts';
import { note } from './output.ts';
import { printable } from './printable.ts';

/** A root command. The commands added to it inherit its safe error messages. */
export function createRootCommand(name: string, version: string): Command {
  return new Command(name)
    .version(version, '--version', 'print the version')
    .helpOption('-h, --help', 'show this help')
    .exitOverride()
    .showHelpAfterError('Add --help to see the usage.')
    .configureOutput({ outputError: (message, write) => write(printable(withoutArguments(message))) });
}

/** A mistyped flag or a missing quote turns a value into an argument, which commander would print. */
function withoutArguments(message: string): string {
  return message
    .replace(/^(error: unknown option '[^=]*)=[^]*'/, "$1'")
    .replace(/^(error: too many arguments[^:]*):[^]*/, '$1. Put quotes around a value that has spaces.\n')
    .replace(/^error:/, 'Error:');
}

/** Runs the command line and sets the exit code. `explain` gets whatever is thrown that is not a `Failure`. */
export async function runProgram(program: Command, explain: (error: unknown) => Failure): Promise<void> {
  process.stdout.on('error', ({ code }: NodeJS.ErrnoException) => {
    // A reader such as `head` may leave early.
    if (code !== 'EPIPE') report(new Failure('failed', `Cannot write the output (${code}).`));
  });
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : EXIT_CODES.usage;
    // By name, so that the backup code is loaded only by the commands that use it.
    else if (error instanceof Error && error.name === 'BackupError')
      report(new Failure('usage', error.message));
    else report(error instanceof Failure ? error : explain(error));
  }
}

function report({ kind, message }: Failure): void {
  note(message, ['red', 'Error:']);
  process.exitCode = EXIT_CODES[kind];
}
