import { Failure } from '@hsm/terminal/failure';
import { say, table, warn } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import { askHidden, askHiddenTwice, confirm } from '@hsm/terminal/prompts';
import { readLineFile } from '@hsm/terminal/read-input';
import { show } from '@hsm/terminal/show';
import { type Command, Option } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, serialArgument } from './define-command.ts';

interface RotateOptions extends CommonOptions {
  readonly oldPin?: string;
  readonly newPin?: string;
  readonly oldPinFile?: string;
  readonly newPinFile?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

interface UnblockOptions extends CommonOptions {
  readonly soPinFile?: string;
  readonly askSoPin?: boolean;
}

export function addPinCommands(program: Command): void {
  defineCommand(program, {
    name: 'rotate-pin',
    summary: 'Change the PIN of every token, and the PIN Secret',
    details: 'It asks for both PINs. A token that is away is changed when it returns.',
  })
    .option('--old-pin-file <file>', 'read the current PIN from this file')
    .option('--new-pin-file <file>', 'read the new PIN from this file')
    .addOption(
      new Option('--old-pin <pin>', 'the current PIN; other users can see it').conflicts('oldPinFile'),
    )
    .addOption(new Option('--new-pin <pin>', 'the new PIN; other users can see it').conflicts('newPinFile'))
    .option('--dry-run', 'check both PINs, and change nothing')
    .option('-y, --yes', 'do not ask first')
    .action(rotatePin);

  defineCommand(program, {
    name: 'provision',
    summary: 'Initialise a blank token with the PIN in the PIN Secret',
    details: 'A token that is not positively blank is refused. Its SO PIN is saved in a Secret first.',
  })
    .addArgument(serialArgument())
    .action(provision);

  defineCommand(program, {
    name: 'unblock',
    summary: 'Unlock a token with its SO PIN',
    details: 'It uses the SO PIN that provisioning saved, unless you give one.',
  })
    .addArgument(serialArgument())
    .option('--so-pin-file <file>', 'read the SO PIN from this file')
    .addOption(new Option('--ask-so-pin', 'ask for the SO PIN').conflicts('soPinFile'))
    .action(unblock);
}

async function rotatePin(options: RotateOptions): Promise<void> {
  if ((options.oldPin ?? options.newPin) !== undefined) {
    warn('a PIN on the command line shows in process lists and shell history. Leave it out to be asked.');
  }
  const oldPin =
    options.oldPin ?? (await pinFrom(options.oldPinFile, '--old-pin-file', askHidden, 'Current PIN: '));
  const newPin =
    options.newPin ?? (await pinFrom(options.newPinFile, '--new-pin-file', askHiddenTwice, 'New PIN'));
  if (!options.dryRun && !options.yes) await confirm('Change the PIN of every token?', '--yes');

  using session = await connect(options);
  const result = await withProgress('Changing the PIN', () =>
    session.client.rotatePin({ old_pin: oldPin, new_pin: newPin, dry_run: options.dryRun }),
  );
  show(options.output, result, () => {
    const rows = result.tokens.map(({ serial, outcome, message }) => [serial, outcome, message]);
    if (!options.dryRun) say(table([['TOKEN', 'PIN', 'NOTE'], ...rows]));
    say(result.message);
  });
  if (result.tokens.some(({ outcome }) => outcome === 'failed')) {
    throw new Failure(
      'failed',
      'Not every token took the new PIN. Keep both PINs, and run kubectl hsm doctor.',
    );
  }
}

function pinFrom(file: string | undefined, flag: string, ask: typeof askHidden, question: string) {
  return file === undefined ? ask(question, `Use ${flag}.`) : readLineFile(file, flag);
}

async function provision(serial: string, options: CommonOptions): Promise<void> {
  using session = await connect(options);
  const result = await withProgress(`Initialising ${serial}`, () => session.client.provision(serial));
  show(options.output, result, () => {
    say(`Token ${serial} is initialised. Its SO PIN is in Secret ${result.soPinSecret}.`);
    say('Keep a copy outside the cluster: nothing else can unlock a locked token.');
  });
}

async function unblock(serial: string, options: UnblockOptions): Promise<void> {
  const given = options.askSoPin || options.soPinFile !== undefined;
  const soPin = given ? await pinFrom(options.soPinFile, '--so-pin-file', askHidden, 'SO PIN: ') : undefined;
  using session = await connect(options);
  const result = await withProgress(`Unlocking ${serial}`, () => session.client.unblock(serial, { soPin }));
  show(options.output, result, () => say(`Token ${serial} is unlocked, with the PIN in the PIN Secret.`));
}
