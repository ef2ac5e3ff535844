import { Command, Help } from 'commander';
import manifest from '../package.json' with { type: 'json' };
import { addAuthCommands } from './commands/auth.ts';
import { addBackupCommand } from './commands/backup.ts';
import { addCompletionCommands } from './commands/completion.ts';
import { addCreateCommands } from './commands/create.ts';
import { CONNECTION_HEADING, outputOption } from './commands/define-command.ts';
import { addDeleteCommand } from './commands/delete.ts';
import { addDevicesCommands } from './commands/devices.ts';
import { addDoctorCommand } from './commands/doctor.ts';
import { addGetCommand } from './commands/get.ts';
import { addGrantCommand } from './commands/grant.ts';
import { addHistoryCommands } from './commands/history.ts';
import { addImportCommand } from './commands/import.ts';
import { addListCommand } from './commands/list.ts';
import { addMirrorCommands } from './commands/mirror.ts';
import { addPinCommands } from './commands/pins.ts';
import { addRenameKeyCommand } from './commands/rename-key.ts';
import { addRestoreCommand } from './commands/restore.ts';
import { addStatusCommands } from './commands/status.ts';
import { addUiCommand } from './commands/ui.ts';
import { say } from './terminal/output.ts';
import { printable } from './terminal/printable.ts';
import { type OutputFormat, show } from './terminal/show.ts';

const GROUPS = {
  'Secrets:': [
    addCreateCommands,
    addGetCommand,
    addListCommand,
    addRenameKeyCommand,
    addDeleteCommand,
    addHistoryCommands,
    addGrantCommand,
  ],
  'In bulk:': [addImportCommand, addBackupCommand, addRestoreCommand],
  'State:': [addStatusCommands, addDoctorCommand, addUiCommand],
  'Tokens:': [addDevicesCommands, addMirrorCommands, addPinCommands],
  'Other:': [addAuthCommands, addCompletionCommands, addVersionCommand],
};

const EPILOGUE = `
Start with:
  kubectl hsm create default/db --generate password --sync default

Exit codes:
  0 done   1 failed   2 bad usage or input   3 not found
  4 not allowed   5 operator or token out of reach   6 conflict`;

const connectionOptionsLast: Help['groupItems'] = (...items) => {
  const rank = ([heading]: readonly [string, unknown]) => Number(heading === CONNECTION_HEADING);
  return new Map([...new Help().groupItems(...items)].sort((one, other) => rank(one) - rank(other)));
};

export function createProgram(): Command {
  const program = new Command('kubectl hsm')
    .description('Keep secrets on an HSM, and sync them to Kubernetes Secrets.')
    .version(manifest.version, '--version', 'print the version')
    .helpOption('-h, --help', 'show this help')
    .enablePositionalOptions()
    .exitOverride()
    .showHelpAfterError('Add --help to see the usage.')
    .configureOutput({ outputError: (message, write) => write(printable(withoutArguments(message))) })
    .configureHelp({ subcommandTerm: (command) => command.name(), groupItems: connectionOptionsLast })
    .addHelpText('after', EPILOGUE);
  for (const [heading, additions] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const add of additions) add(program);
  }
  return program.helpCommand('help [command]', 'Show the help of a command');
}

/** A mistyped flag or a missing quote turns a value into an argument, which commander would print. */
function withoutArguments(message: string): string {
  return message
    .replace(/^(error: unknown option '[^=]*)=[^]*'/, "$1'")
    .replace(/^(error: too many arguments[^:]*):[^]*/, '$1. Put quotes around a value that has spaces.\n')
    .replace(/^error:/, 'Error:');
}

function addVersionCommand(program: Command): void {
  const { version } = manifest;
  program
    .command('version')
    .description("Print the plugin's version")
    .addOption(outputOption())
    .action(({ output }: { output: OutputFormat }) =>
      show(output, { version }, () => say(`kubectl-hsm ${version}`)),
    );
}
