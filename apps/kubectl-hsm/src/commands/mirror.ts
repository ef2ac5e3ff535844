import type { DeviceList, DeviceOverview } from '@hsm/api/rest/device-schemas';
import { Failure } from '@hsm/terminal/failure';
import { count, say, table, warn } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import { type OutputFormat, show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, pathArgument } from './define-command.ts';
import { reportWrite } from './report-write.ts';

const EXIT_NOTE = 'It exits with 6 if they differ, and with 5 if one is away.';

export function addMirrorCommands(program: Command): void {
  const mirror = program.command('mirror').description('Compare tokens, and bring them into agreement');
  defineCommand(mirror, {
    name: 'status',
    summary: 'Show where the tokens differ',
    details: EXIT_NOTE,
  }).action(async (options: CommonOptions) => {
    using session = await connect(options);
    report(options.output, await session.client.devices());
  });

  defineCommand(mirror, {
    name: 'sync',
    summary: 'Compare the tokens and copy what differs, now',
    details: EXIT_NOTE,
  })
    .option('--force', 'first read every token afresh')
    .action(async (options: CommonOptions & { force?: boolean }) => {
      using session = await connect(options);
      const { force } = options;
      report(
        options.output,
        await withProgress('Comparing tokens', () => session.client.syncMirrors({ force })),
      );
    });

  defineCommand(mirror, {
    name: 'resolve',
    summary: "Make one token's copy of a secret the newest",
    details:
      'This settles a conflict, accepts a stale copy, or brings back a path from a returned token. To see a copy first, use get --from-token.',
  })
    .addArgument(pathArgument())
    .requiredOption('--keep <serial>', 'the token whose copy wins')
    .action(async (path: string, options: CommonOptions & { keep: string }) => {
      using session = await connect(options);
      const written = await withProgress(`Writing ${path}`, () =>
        session.client.keepCopy(path, options.keep),
      );
      reportWrite(
        options.output,
        written,
        `Kept the ${written.keys > 0 ? 'copy' : 'deletion'} of ${path} from ${options.keep}`,
      );
    });
}

function awayTokens({ tokens }: DeviceOverview): string[] {
  return tokens
    .filter(({ trust, available }) => trust === 'approved' && !available)
    .map(({ serial }) => serial);
}

export function mirrorSummary(overview: DeviceOverview): string {
  const { device, mirror, tokens } = overview;
  const inReach = tokens.filter(({ available }) => available).length;
  const away = awayTokens(overview);
  const agreement = inReach > 1 ? `${inReach} tokens agree` : 'nothing to compare';
  return (
    `${device} (mirroring ${mirror.policy}): ` +
    (mirror.differing > 0 ? `tokens differ on ${count(mirror.differing, 'path')}` : agreement) +
    (away.length > 0 ? `; away: ${away.join(', ')}.` : '.')
  );
}

function report(format: OutputFormat, result: DeviceList): void {
  const { devices } = result;
  show(format, result, () => {
    for (const device of devices) {
      say(mirrorSummary(device));
      const rows = device.mirror.differences.flatMap(({ path, copies }) =>
        copies.map(({ token, node, state, version, deleted }) => [
          path,
          token,
          node,
          state,
          deleted ? `${version} (deleted)` : version,
        ]),
      );
      if (rows.length > 0) say(table([['PATH', 'TOKEN', 'NODE', 'COPY', 'VERSION'], ...rows]));
      for (const error of device.mirror.errors) warn(error);
    }
  });
  if (devices.length === 0) throw new Failure('notFound', 'There is no HSMDevice that you may see.');
  if (devices.some((device) => awayTokens(device).length > 0)) {
    throw new Failure('unavailable', 'A token that is away cannot be compared. See kubectl hsm devices.');
  }
  const differing = devices.find(({ mirror }) => mirror.differing > 0);
  if (differing) throw new Failure('conflict', `The tokens differ. ${mirrorAdvice(differing)}`);
  if (devices.some(({ mirror }) => mirror.errors.length > 0))
    throw new Failure('failed', 'Mirroring has errors.');
}

export function mirrorAdvice({ mirror }: DeviceOverview): string {
  const resolve = 'choose a copy with kubectl hsm mirror resolve PATH --keep SERIAL.';
  return mirror.policy === 'None'
    ? `Set spec.mirroring.policy of the HSMDevice to Active, or ${resolve}`
    : `Run kubectl hsm mirror sync. For what still differs, ${resolve}`;
}
