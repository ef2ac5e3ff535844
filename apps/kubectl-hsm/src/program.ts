import { outputOption, type OutputOptions } from '@hsm/terminal/options';
import { say } from '@hsm/terminal/output';
import { createRootCommand } from '@hsm/terminal/run-program';
import { show } from '@hsm/terminal/show';
import { type Command, Help } from 'commander';
import manifest from '../package.json' with { type: 'json' };
import { addAuthCommands } from './commands/auth.ts';
import { addBackupCommands } from './commands/backup.ts';
import { addCompletionCommands } from './commands/completion.ts';
import { addCreateCommands } from './commands/create.ts';
import { CONNECTION_HEADING } from './commands/define-command.ts';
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
import { addStatusCommands } from './commands/status.ts';
import { addUiCommand } from './commands/ui.ts';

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
  'In bulk:': [addImportCommand, addBackupCommands],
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
  const program = createRootCommand('kubectl hsm', manifest.version)
    .description('Keep secrets on an HSM, and sync them to Kubernetes Secrets.')
    .enablePositionalOptions()
    .configureHelp({ subcommandTerm: (command) => command.name(), groupItems: connectionOptionsLast })
    .addHelpText('after', EPILOGUE);
  for (const [heading, additions] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const add of additions) add(program);
  }
  return program.helpCommand('help [command]', 'Show the help of a command');
}

function addVersionCommand(program: Command): void {
  const { version } = manifest;
  program
    .command('version')
    .description("Print the plugin's version")
    .addOption(outputOption())
    .action(({ output }: OutputOptions) => show(output, { version }, () => say(`kubectl-hsm ${version}`)));
}
