import { Failure } from '@hsm/terminal/failure';
import { outputOption, type OutputOptions } from '@hsm/terminal/options';
import { withProgress } from '@hsm/terminal/progress';
import { askHidden } from '@hsm/terminal/prompts';
import { readLineFile } from '@hsm/terminal/read-input';
import { Option, type Command } from 'commander';
import { openCard } from '../card/open-card.ts';
import { tokenName, type TokenInfo } from '../card/token-info.ts';
import { OPENSC_MODULE } from '../card/opensc.ts';
import { openStore } from '../store/open-store.ts';
import type { TokenStore } from '../store/token-store.ts';

export interface TokenOptions extends OutputOptions {
  readonly module: string;
  readonly token?: string;
  readonly pinFile?: string;
  /** Accepted only to be refused without being printed. */
  readonly pin?: string;
  readonly allowFinalTry?: boolean;
}

export interface Session extends AsyncDisposable {
  readonly token: TokenInfo;
  readonly store: TokenStore;
}

export function addTokenOptions(program: Command): void {
  program
    .addOption(new Option('--module <path>', 'the PKCS#11 library').env('HSM_MODULE').default(OPENSC_MODULE))
    .option('--token <name>', "the token's serial or label, if the module has several")
    .option('--pin-file <file>', 'read the PIN from this file, or "-" for standard input')
    .addOption(new Option('--pin <pin>').hideHelp())
    .option('--allow-final-try', 'try the PIN even if a wrong one would lock the token')
    .addOption(outputOption());
}

/** Sets a command's action, which gets the command's options and the program's as one object. */
export function run<Arguments extends unknown[]>(
  command: Command,
  action: (options: never, ...parameters: Arguments) => Promise<void>,
): void {
  command.action(() => action(command.optsWithGlobals<never>(), ...(command.processedArgs as Arguments)));
}

/** Locks the token, logs in with one try at most, and reads it. */
export async function openSession(options: TokenOptions): Promise<Session> {
  if (options.pin !== undefined) {
    throw new Failure('usage', 'Other users can see a command line. Use --pin-file, HSM_PIN or the prompt.');
  }
  const fromEnvironment = process.env.HSM_PIN;
  // The token process and `flock` have no need of it.
  delete process.env.HSM_PIN;
  const card = await openCard({
    module: options.module,
    token: options.token,
    allowFinalTry: options.allowFinalTry,
    pin: async (token) => {
      if (options.pinFile !== undefined) return readLineFile(options.pinFile, '--pin-file');
      // A variable that was filled from a file may have kept what an editor adds, which would cost a try.
      const pin = fromEnvironment?.replaceAll(/^\uFEFF|[\r\n]+$/g, '');
      if (pin !== pin?.trim()) {
        throw new Failure(
          'usage',
          'HSM_PIN starts or ends with a space. Remove it or, if it belongs there, type the PIN at the prompt.',
        );
      }
      return pin || askHidden(`PIN of ${tokenName(token)}: `, 'Use --pin-file or HSM_PIN.');
    },
  });
  try {
    const store = await withProgress('Reading the token', () => openStore(card));
    return { token: card.token, store, [Symbol.asyncDispose]: () => card.close() };
  } catch (error) {
    await card.close();
    throw error;
  }
}
