import { outputOption, type OutputOptions } from '@hsm/terminal/options';
import { Argument, type Command, InvalidArgumentError, Option } from 'commander';
import type { ConnectionOptions } from '../connection/session.ts';

export type CommonOptions = ConnectionOptions & OutputOptions;

export const CONNECTION_HEADING = 'Connection options:';

interface CommandSpec {
  readonly name: string;
  /** One line, for the list of commands. */
  readonly summary: string;
  readonly details?: string;
  /** Each without the leading `kubectl hsm`. */
  readonly examples?: readonly string[];
  /** False for a command with no result that a program could use. */
  readonly output?: false;
}

/** Adds a command that talks to the cluster, with the options that all of those share. */
export function defineCommand(parent: Command, spec: CommandSpec): Command {
  const command = parent
    .command(spec.name)
    .summary(spec.summary)
    .description(`${spec.summary}. ${spec.details ?? ''}`.trim());
  if (spec.output !== false) command.addOption(outputOption());
  const connectionOptions = [
    new Option('-n, --namespace <name>', "the operator's namespace").env('HSM_OPERATOR_NAMESPACE'),
    new Option('--device <name>', 'the HSMDevice, when there are several'),
    ...kubeconfigOptions(),
    new Option('--service-account <namespace/name>', 'act as this ServiceAccount, with a short token'),
    new Option('-v, --verbose', 'show each step and request'),
  ];
  for (const option of connectionOptions) command.addOption(option.helpGroup(CONNECTION_HEADING));
  if (spec.examples) {
    const lines = spec.examples.map((example) => `  kubectl hsm ${example}`);
    command.addHelpText('after', `\nExamples:\n${lines.join('\n')}`);
  }
  return command;
}

export function kubeconfigOptions(): Option[] {
  return [
    new Option('--context <name>', 'the kubeconfig context'),
    new Option('--kubeconfig <file>', 'the kubeconfig file'),
  ];
}

export function pathArgument(): Argument {
  return new Argument('<path>', "the secret's path on the token, such as orders/db");
}

export function serialArgument(): Argument {
  return new Argument('<serial>', 'the token, as kubectl hsm devices lists it');
}

export function namespaceName(text: string): string {
  if (/^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError("That is not a namespace's name.");
}
