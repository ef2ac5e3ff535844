import type { Overview } from '@hsm/api/rest/device-schemas';
import { keyOf } from '@hsm/runtime/kube/kind';
import { Failure } from '@hsm/terminal/failure';
import { count, fields, say, table } from '@hsm/terminal/output';
import { isStructured, show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand } from './define-command.ts';
import { mirrorSummary } from './mirror.ts';
import { printTokens } from './token-table.ts';

export function addStatusCommands(program: Command): void {
  defineCommand(program, {
    name: 'status',
    summary: 'Show the tokens, their room, and each resource that is not Ready',
  }).action(status);

  defineCommand(program, {
    name: 'health',
    summary: 'Check that the operator can reach a token',
    details: 'It exits with 5 if not.',
  }).action(health);
}

async function status(options: CommonOptions): Promise<void> {
  using session = await connect(options);
  const overview = await session.client.overview();
  show(options.output, overview, () => printOverview(overview));
}

function printOverview({ devices, resources, notReady }: Overview): void {
  printTokens(devices);
  say('');
  for (const device of devices) if (device.tokens.length > 1) say(mirrorSummary(device));
  say(`${resources - notReady.length} of ${count(resources, 'resource')} Ready.`);
  if (notReady.length === 0) return;
  const rows = notReady.map((resource) => [
    resource.kind,
    keyOf(resource),
    resource.reason,
    resource.message,
  ]);
  say(`\n${table([['KIND', 'NAME', 'REASON', 'MESSAGE'], ...rows])}`);
}

async function health(options: CommonOptions): Promise<void> {
  using session = await connect(options);
  const { client } = session;
  const state = await client.health();
  // Extras, which need a right that the caller may lack and a token that may be away.
  const [deviceStatus, deviceInfo] = isStructured(options.output)
    ? await Promise.all(
        [client.tokenAvailability(), client.tokenInfo()].map((extra) => extra.catch(() => undefined)),
      )
    : [];
  show(options.output, { health: state, deviceStatus, deviceInfo }, () =>
    say(
      fields({
        Status: state.status,
        'Token in reach': state.hsm_connected ? 'yes' : 'no',
        'Nodes with a token': state.active_nodes,
        Mirroring: state.replication_enabled ? 'on' : 'off',
      }),
    ),
  );
  if (!state.hsm_connected) throw new Failure('unavailable', 'No token is in reach. Run kubectl hsm doctor.');
}
