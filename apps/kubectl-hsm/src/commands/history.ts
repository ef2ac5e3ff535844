import { say, table } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import { show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, pathArgument } from './define-command.ts';
import { reportWrite } from './report-write.ts';

export function addHistoryCommands(program: Command): void {
  defineCommand(program, {
    name: 'history',
    summary: "Show a secret's current and previous version",
    details: 'A token keeps the previous version while it has room.',
  })
    .addArgument(pathArgument())
    .action(history);

  defineCommand(program, {
    name: 'rollback',
    summary: 'Bring back the previous version of a secret',
    details: 'It becomes a new version, so a second rollback undoes the first.',
  })
    .addArgument(pathArgument())
    .option('--if-version <version>', 'roll back only if this is still the current version')
    .action(rollback);
}

async function history(path: string, options: CommonOptions): Promise<void> {
  using session = await connect(options);
  const result = await session.client.history(path);
  const rows = result.versions.map(({ version, time, deleted, keys }, index) => [
    version,
    deleted ? 'deleted' : index === 0 ? 'current' : 'previous',
    time,
    keys.join(','),
  ]);
  show(options.output, result, () => say(table([['VERSION', 'STATE', 'WRITTEN', 'KEYS'], ...rows])));
}

async function rollback(path: string, options: CommonOptions & { ifVersion?: string }): Promise<void> {
  using session = await connect(options);
  const written = await withProgress(`Rolling back ${path}`, () =>
    session.client.rollback(path, { ifVersion: options.ifVersion }),
  );
  reportWrite(options.output, written, `Rolled back ${path}`);
}
