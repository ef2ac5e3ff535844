import type { SecretSummary } from '@hsm/api/rest/secret-schemas';
import { note, say, table, warn } from '@hsm/terminal/output';
import { isStructured, show } from '@hsm/terminal/show';
import { type Command, Option } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand } from './define-command.ts';

interface ListOptions extends CommonOptions {
  readonly showDevices?: boolean;
}

export function addListCommand(program: Command): void {
  defineCommand(program, {
    name: 'list',
    summary: 'List the secrets that you may see',
    examples: ['list', 'list orders/ --show-devices'],
  })
    .argument('[prefix]', 'only paths that start with this')
    .option('--show-devices', 'name the tokens that hold each secret')
    // Paths have no namespace, so this is always in effect.
    .addOption(new Option('-A, --all-namespaces').hideHelp())
    .action(list);
}

async function list(prefix: string | undefined, options: ListOptions): Promise<void> {
  using session = await connect(options);
  const { client } = session;
  const [listing, deviceStatus] = await Promise.all([
    client.listSecrets({ prefix, details: true }),
    // An extra, which needs a right that the caller may lack.
    isStructured(options.output) ? client.tokenAvailability().catch(() => undefined) : undefined,
  ]);
  show(options.output, { ...listing, deviceStatus }, () => {
    const { items = [] } = listing;
    if (items.length > 0) say(secretTable(items, options));
    else note(prefix ? `No path that you may see starts with ${prefix}.` : 'No secrets that you may see.');
  });
  for (const warning of listing.warnings) warn(warning);
}

function secretTable(items: readonly SecretSummary[], { showDevices }: ListOptions): string {
  const several = showDevices || new Set(items.map(({ device }) => device)).size > 1;
  return table([
    ['PATH', 'KEYS', 'WRITTEN', ...(several ? ['DEVICE'] : []), ...(showDevices ? ['TOKENS'] : []), 'NOTE'],
    ...items.map((item) => [
      item.path,
      item.keys.length,
      item.time,
      ...(several ? [item.device] : []),
      ...(showDevices ? [item.tokens.join(',')] : []),
      item.problem ?? (item.conflict ? 'In conflict: see kubectl hsm mirror status' : item.description),
    ]),
  ]);
}
