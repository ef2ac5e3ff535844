import type { TokenAction } from '@hsm/api/rest/device-schemas';
import { Failure } from '@hsm/terminal/failure';
import { say } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import { confirm } from '@hsm/terminal/prompts';
import { isStructured, show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, serialArgument } from './define-command.ts';
import { printTokens } from './token-table.ts';

interface ActionText {
  readonly summary: string;
  /** What the user must agree to first. */
  readonly risk?: string;
  readonly done: string;
}

const ACTIONS: Record<TokenAction, ActionText> = {
  approve: {
    summary: 'Trust a waiting token with the PIN and with secrets',
    done: 'is approved',
  },
  forget: {
    summary: 'Retire a lost token',
    risk: 'Secrets that only this token holds will count as gone, and mirroring will never bring them back.',
    done: 'is forgotten',
  },
  reindex: {
    summary: 'Read a token afresh, after another program wrote to it',
    done: 'was read afresh',
  },
  'accept-damage': {
    summary: "Give up a token's unreadable objects",
    risk: 'Whatever they held is lost unless another token or a backup has it.',
    done: 'no longer waits for its damaged objects',
  },
  'allow-pin-try': {
    summary: 'Allow one more login with the PIN in the PIN Secret',
    risk: 'If that PIN is wrong and the token is on its last try, the token locks.',
    done: 'gets one more try. kubectl hsm devices shows how it went',
  },
};

export function addDevicesCommands(program: Command): void {
  const devices = defineCommand(program, { name: 'devices', summary: 'List tokens, or act on one' })
    .option('--detailed', 'also show firmware, label and model')
    .allowExcessArguments()
    .action(list);

  for (const [action, { summary, risk, done }] of Object.entries(ACTIONS) as [TokenAction, ActionText][]) {
    const command = defineCommand(devices, { name: action, summary, details: risk });
    command.addArgument(serialArgument()).allowExcessArguments(false);
    if (risk) command.option('-y, --yes', 'do not ask first');
    command.action(async (serial: string) => {
      // Options may also stand between `devices` and the action.
      const options = withInherited<CommonOptions & { yes?: boolean }>(command);
      if (risk && !options.yes) await confirm(`${risk}\nGo ahead with token ${serial}?`, '--yes');
      using session = await connect(options);
      const result = await withProgress(`Token ${serial}`, () => session.client.actOnToken(serial, action));
      show(options.output, result, () => say(`Token ${serial} of ${result.device} ${done}.`));
    });
  }
}

function withInherited<Options>(command: Command): Options {
  const typed = Object.entries(command.parent?.opts() ?? {}).filter(
    ([name]) => command.parent?.getOptionValueSource(name) === 'cli',
  );
  return { ...command.opts(), ...Object.fromEntries(typed) } as Options;
}

async function list(options: CommonOptions & { detailed?: boolean }, { args }: Command): Promise<void> {
  if (args.length > 0) throw new Failure('usage', `The actions are ${Object.keys(ACTIONS).join(', ')}.`);
  using session = await connect(options);
  const { client } = session;
  const { devices } = await client.devices();
  // The predecessor's fields, which have no answer while no token is in reach.
  const earlier = isStructured(options.output)
    ? await Promise.all(
        [client.tokenAvailability(), client.tokenInfo()].map((part) => part.catch(() => ({}))),
      )
    : [];
  const empty = { devices: {}, totalDevices: 0, deviceInfos: {} };
  show(options.output, Object.assign(empty, ...earlier, { items: devices }), () =>
    printTokens(devices, options),
  );
}
