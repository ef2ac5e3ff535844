import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Failure } from '@hsm/terminal/failure';
import { note, say } from '@hsm/terminal/output';
import { type Command, InvalidArgumentError } from 'commander';
import { connect, type ConnectionOptions } from '../connection/session.ts';
import { ConsoleProxy } from '../ui/console-proxy.ts';
import { defineCommand } from './define-command.ts';

interface UiOptions extends ConnectionOptions {
  readonly browser: boolean;
  readonly port?: number;
}

const OPENERS: Partial<Record<NodeJS.Platform, string[]>> = {
  darwin: ['open'],
  win32: ['rundll32', 'url.dll,FileProtocolHandler'],
};

export function addUiCommand(program: Command): void {
  defineCommand(program, {
    name: 'ui',
    summary: 'Open the web console, signed in',
    details: 'It serves the console on this machine until you press Ctrl+C.',
    output: false,
  })
    .option('--no-browser', 'only print the address')
    .option('--port <port>', 'the local port; a free one unless you say', portNumber)
    .action(ui);
}

function portNumber(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError('A port is 0 to 65535.');
  return Number(text);
}

async function ui(options: UiOptions): Promise<void> {
  using session = await connect(options);
  const { user } = await session.client.whoami();
  using proxy = new ConsoleProxy(session);
  await proxy.listen(options.port ?? 0).catch((error: NodeJS.ErrnoException) => {
    throw new Failure('usage', `Cannot listen on port ${options.port} (${error.code}). Choose another.`);
  });
  const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);

  note(`Signed in as ${user}. Each link works once. Press Ctrl+C to stop.`);
  // A reload signs the tab out, so an unused link is always on show.
  const printLink = () => say(proxy.newLink(printLink));
  printLink();
  if (options.browser) openBrowser(proxy.newLink());
  await stopped;
}

function openBrowser(link: string): void {
  const [command = 'xdg-open', ...flags] = process.env.BROWSER
    ? [process.env.BROWSER]
    : (OPENERS[process.platform] ?? []);
  spawn(command, [...flags, link], { stdio: 'ignore', detached: true })
    .on('error', () => note('No browser could be started. Open the link yourself.'))
    .unref();
}
