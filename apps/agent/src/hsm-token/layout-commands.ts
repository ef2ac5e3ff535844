import { Failure } from '@hsm/terminal/failure';
import { count, say, some, warn } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import { confirm, hasTerminal } from '@hsm/terminal/prompts';
import { show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import { seal } from '../store/plain/seal.ts';
import { unseal, type UnsealOptions } from '../store/plain/unseal.ts';
import { liveSecrets } from './held-secrets.ts';
import { openSession, run, type TokenOptions } from './session.ts';

type Options = TokenOptions & { readonly yes?: boolean };

export function addLayoutCommands(program: Command): void {
  run(
    program
      .command('seal')
      .description('Move plain objects into encrypted pages')
      .argument('[paths...]', "only these; by default, all but other applications'")
      .option('-y, --yes', 'do not ask first'),
    sealToken,
  );
  run(
    program
      .command('unseal')
      .description('Write every secret as plain objects, for the predecessor, and remove the pages')
      .option('--ignore-predecessor-limit', 'allow more objects than the predecessor can read')
      .option('-y, --yes', 'do not ask first'),
    unsealToken,
  );
}

async function sealToken(options: Options, paths: string[]): Promise<void> {
  await using session = await openSession(options);
  const { store } = session;
  const plainPaths = () => liveSecrets(store).flatMap(([path, { plain }]) => (plain ? path : []));
  const before = plainPaths();
  if (before.length > 0 && hasTerminal() && !options.yes) {
    await confirm('The predecessor and pkcs11-tool cannot read sealed secrets. Seal them?', '--yes');
  }
  const results = await withProgress('Sealing', () => seal(store, paths));
  const refused = [...results].flatMap(([path, { outcome }]) =>
    outcome?.$case === 'refused' ? { path, message: outcome.value.message } : [],
  );
  const left = new Set(plainPaths());
  const sealed = before.filter((path) => !left.has(path));
  show(options.output, { sealed, refused }, () => say(`Sealed ${count(sealed.length, 'secret')}.`));

  if (sealed.length > 0)
    warn('A Pico keeps destroyed plain values in its flash. Rotate the secrets that were sealed.');
  const foreign = paths.length === 0 ? [...left].filter((path) => !results.has(path)) : [];
  if (foreign.length > 0) warn(`Left to the applications that wrote them: ${some(foreign)}.`);
  if (refused.length > 0) {
    const lines = [...Map.groupBy(refused, ({ message }) => message)].map(
      ([message, group]) => `  ${some(group.map(({ path }) => path))}: ${message}`,
    );
    throw new Failure(
      'failed',
      `${count(refused.length, 'secret')} could not be sealed:\n${lines.join('\n')}`,
    );
  }
}

async function unsealToken(options: Options & UnsealOptions): Promise<void> {
  await using session = await openSession(options);
  if (hasTerminal() && !options.yes) {
    await confirm('Plain objects are not encrypted, and have no previous versions. Unseal?', '--yes');
  }
  const result = await withProgress('Unsealing', () => unseal(session.store, options));
  if (result.kind === 'refused') {
    throw new Failure('failed', ['Nothing was unsealed:', ...result.problems].join('\n  '));
  }
  const { secrets, objects } = result;
  show(options.output, { secrets, objects }, () => say(`Unsealed ${count(secrets, 'secret')}.`));
}
