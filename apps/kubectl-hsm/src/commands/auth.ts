import { rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { keyOf } from '@hsm/runtime/kube/kind';
import { fields, say } from '@hsm/terminal/output';
import { show } from '@hsm/terminal/show';
import type { Command } from 'commander';
import { type KubeconfigOptions, loadKubeconfig } from '../connection/load-kubeconfig.ts';
import { forgetAccount, saveAccount, savedAccount } from '../connection/saved-account.ts';
import { accountRef, connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, kubeconfigOptions } from './define-command.ts';

export function addAuthCommands(program: Command): void {
  const auth = program.command('auth').description('Show or choose who the operator takes you for');
  defineCommand(auth, { name: 'status', summary: 'Show who you are and what you may do' }).action(status);

  const config = auth
    .command('config')
    .description('Act as a ServiceAccount whenever this kubeconfig context is used')
    .option('--service-account <[namespace/]name>', 'one for which you may create tokens')
    .option('-n, --namespace <name>', "the ServiceAccount's namespace")
    .action(configure);
  const clear = auth.command('clear').description("Go back to the kubeconfig's own identity").action(reset);
  for (const command of [config, clear]) for (const option of kubeconfigOptions()) command.addOption(option);
}

async function status(options: CommonOptions): Promise<void> {
  using session = await connect(options);
  const caller = await session.client.whoami();
  const { source } = session.credentials;
  show(options.output, { ...caller, source }, () =>
    say(
      fields({
        Context: session.kube.config.currentContext,
        Operator: keyOf(session.operator),
        User: caller.user,
        'Signed in with': source,
        Rights: caller.rights.join(', ') || 'none; ask an administrator for a role',
        'May create': caller.writable
          .map(({ device, paths }) => `${paths.join(', ')} on ${device}`)
          .join('; '),
      }),
    ),
  );
}

function configure(options: KubeconfigOptions & { serviceAccount?: string; namespace?: string }): void {
  const config = loadKubeconfig(options);
  const { serviceAccount, namespace } = options;
  if (serviceAccount) {
    const name = serviceAccount.includes('/') ? serviceAccount : keyOf({ namespace, name: serviceAccount });
    saveAccount(config.currentContext, keyOf(accountRef(name, config)));
  }
  const account = savedAccount(config.currentContext);
  say(`Context ${config.currentContext} uses ${account ? `ServiceAccount ${account}` : 'its own identity'}.`);
}

function reset(options: KubeconfigOptions): void {
  const { currentContext } = loadKubeconfig(options);
  forgetAccount(currentContext);
  // The predecessor kept a token here.
  rmSync(join(homedir(), '.kube', 'hsm-cache'), { force: true });
  say(`Context ${currentContext} uses its own identity.`);
}
