import { say } from '@hsm/terminal/output';
import { Argument, type Command } from 'commander';
import { connect, type ConnectionOptions } from '../connection/session.ts';

// Each script asks `kubectl-hsm __complete WORD...`, which answers as kubectl expects a plugin to:
// one candidate a line, then a directive.
const OR_FILES = ':0';
const NO_FILES = ':4';
const LOOKUP_DEADLINE_MS = 3000;

const SCRIPTS = {
  bash: `_kubectl_hsm() {
  local IFS=$'\\n'
  COMPREPLY=($(kubectl-hsm __complete "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | sed '$d'))
}
complete -o default -F _kubectl_hsm kubectl-hsm`,
  zsh: `#compdef kubectl-hsm
_kubectl-hsm() {
  local -a found=(\${(f)"$(kubectl-hsm __complete "\${(@)words[2,CURRENT]}" 2>/dev/null | sed '$d')"})
  compadd -a found || _files
}
if [[ $funcstack[1] == _kubectl-hsm ]]; then _kubectl-hsm; else compdef _kubectl-hsm kubectl-hsm; fi`,
  fish: `function __kubectl_hsm
  set -l word (commandline -ct)
  kubectl-hsm __complete (commandline -opc)[2..] "$word" 2>/dev/null | string match -v ':*'
end
complete -c kubectl-hsm -a '(__kubectl_hsm)'`,
  powershell: `Register-ArgumentCompleter -Native -CommandName kubectl-hsm -ScriptBlock {
  param($word, $command)
  $words = @($command.CommandElements | Select-Object -Skip 1 | ForEach-Object { "$_" })
  if (-not $word) { $words += ' ' }
  kubectl-hsm __complete @words 2>$null | Where-Object { $_ -notlike ':*' }
}`,
};

export function addCompletionCommands(program: Command): void {
  program
    .command('completion')
    .description('Print a script that completes commands, options, paths and serials')
    .addArgument(new Argument('<shell>').choices(Object.keys(SCRIPTS)))
    .addHelpText('after', '\nExample:\n  source <(kubectl hsm completion bash)')
    .action((shell: keyof typeof SCRIPTS) => say(SCRIPTS[shell]));

  program
    .command('__complete', { hidden: true })
    .argument('[words...]')
    .helpOption(false)
    .allowUnknownOption()
    .passThroughOptions()
    .action(async (words: string[]) => {
      const partial = words.pop()?.trim() ?? '';
      // A cluster that does not answer must not freeze the shell.
      setTimeout(() => process.exit(), LOOKUP_DEADLINE_MS).unref();
      const candidates = await candidatesFor(program, words, partial).catch(() => []);
      // Shells expand what they are offered, so stored names with other characters are left out.
      const offered = candidates?.filter((word) => word.startsWith(partial) && /^[\w./-]+$/.test(word));
      say([...(offered ?? []), offered ? NO_FILES : OR_FILES].join('\n'));
    });
}

/** `undefined` where a file name may go. */
async function candidatesFor(
  command: Command,
  words: string[],
  partial: string,
): Promise<readonly string[] | undefined> {
  const subcommand = command.commands.find((each) => each.name() === words[0]);
  if (subcommand) return candidatesFor(subcommand, words.slice(1), partial);

  const help = command.createHelp();
  const awaiting = command.options.find(
    ({ required, long, short }) => required && [long, short].includes(words.at(-1) ?? ''),
  );
  if (awaiting) return awaiting.argChoices;
  if (partial.startsWith('-')) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (command.commands.length > 0) return help.visibleCommands(command).map((each) => each.name());

  const argument = command.registeredArguments[command.parseOptions(words).operands.length];
  const name = argument?.name();
  if (name !== 'path' && name !== 'serial') return name === 'file' ? undefined : (argument?.argChoices ?? []);
  using session = await connect({
    namespace: process.env.HSM_OPERATOR_NAMESPACE,
    ...command.opts<ConnectionOptions>(),
  });
  if (name === 'path') return (await session.client.listSecrets({ prefix: partial })).secrets;
  return (await session.client.devices()).devices.flatMap(({ tokens }) => tokens.map(({ serial }) => serial));
}
