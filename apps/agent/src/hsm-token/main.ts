import { createRootCommand, runProgram } from '@hsm/terminal/run-program';
import manifest from '../../package.json' with { type: 'json' };
import { addBackupCommands } from './backup-commands.ts';
import { explain } from './explain.ts';
import { addLayoutCommands } from './layout-commands.ts';
import { addReadCommands } from './read-commands.ts';
import { addTokenOptions } from './session.ts';
import { addStateCommands } from './state-commands.ts';
import { addWriteCommands } from './write-commands.ts';

const EPILOGUE = `
The PIN comes from --pin-file, from HSM_PIN, or from a prompt.

Exit codes:
  0 done   1 failed   2 bad usage or input   3 not found
  4 PIN not accepted   5 token out of reach or in use   6 conflict`;

const program = createRootCommand('hsm-token', manifest.version)
  .description('Read and write the secrets on a token, with no cluster.')
  .configureHelp({ showGlobalOptions: true })
  .addHelpText('after', EPILOGUE);
addTokenOptions(program);
for (const add of [
  addReadCommands,
  addWriteCommands,
  addStateCommands,
  addBackupCommands,
  addLayoutCommands,
]) {
  add(program);
}
await runProgram(program, explain);
