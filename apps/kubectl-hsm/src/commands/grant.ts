import { namesDevice } from '@hsm/api/names-device';
import type { HSMDevice } from '@hsm/api/resources/hsm-device';
import { shellWord } from '@hsm/api/shell-word';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf, type Kind } from '@hsm/runtime/kube/kind';
import { checkPath } from '@hsm/terminal/check-path';
import { Failure } from '@hsm/terminal/failure';
import { note, say } from '@hsm/terminal/output';
import { show, toYaml } from '@hsm/terminal/show';
import { type Command, Option } from 'commander';
import { connect, type Session } from '../connection/session.ts';
import { type CommonOptions, defineCommand, namespaceName } from './define-command.ts';

interface GrantOptions extends CommonOptions {
  readonly to: string;
  readonly write?: boolean;
  readonly dryRun?: boolean;
}

const MAX_ATTEMPTS = 5;

export function addGrantCommand(program: Command): void {
  defineCommand(program, {
    name: 'grant',
    summary: 'Let a namespace use a path',
    details: "It adds a rule to the HSMDevice's spec.access. To withdraw one, remove it there.",
    examples: ['grant db --to orders', "grant 'shared/*' --to orders --dry-run"],
  })
    .argument('<path>', 'a path, or a pattern in which * matches anything')
    .requiredOption('--to <namespace>', 'the namespace', namespaceName)
    .option('--write', 'also let it write')
    .option('--dry-run', 'only print the rule, for a manifest kept in Git')
    .addOption(new Option('--print').implies({ dryRun: true }).hideHelp())
    .action(grant);
}

async function grant(path: string, options: GrantOptions): Promise<void> {
  checkPath(path.replaceAll(/\*|\{namespace\}/g, 'x'));
  // Like every module that holds schemas, it is loaded late, to keep other commands quick to start.
  const { mayAccess, suggestRule } = await import('@hsm/api/access');
  const request = { path, namespace: options.to, write: !!options.write };
  const rule = suggestRule(request);
  if (options.dryRun) {
    note('Add this to spec.access of the HSMDevice:');
    return show(options.output, rule, () => process.stdout.write(toYaml([rule])));
  }

  using session = await connect(options);
  const { hsmDevices } = await import('@hsm/api/resources/hsm-device');
  for (let attempt = 1; ; attempt++) {
    const device = await chooseDevice(session, hsmDevices, options.device);
    const { metadata, spec } = device;
    // A grant by label is left out of this, since the label may go.
    const changed = !mayAccess(device, { ...request, labels: undefined });
    const patch = {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: { access: [...(spec.access ?? []), rule] },
    };
    try {
      if (changed) await session.kube.patch(hsmDevices, metadata, patch);
    } catch (error) {
      if (isKubeError(error, 409) && attempt < MAX_ATTEMPTS) continue;
      throw error;
    }
    const may = `${changed ? 'may now' : 'may already'} ${options.write ? 'read and write' : 'read'}`;
    show(options.output, { device: keyOf(metadata), changed, rule }, () =>
      say(`Namespace ${options.to} ${may} ${shellWord(path)} on HSMDevice ${keyOf(metadata)}.`),
    );
    if (changed && isDeclaredElsewhere(device)) {
      note(
        'Helm or a GitOps tool manages this HSMDevice and may undo the change. --dry-run prints the rule to add there.',
      );
    }
    return;
  }
}

async function chooseDevice({ kube, operator }: Session, kind: Kind<HSMDevice>, wanted: string | undefined) {
  const all = await kube.list(kind).catch((error: unknown) => {
    if (isKubeError(error, 403)) return kube.list(kind, { namespace: operator.namespace });
    throw error;
  });
  const named = all.filter(isHonoured).filter((device) => namesDevice(wanted, device));
  const [device, other] = named;
  if (!device)
    throw new Failure(
      'notFound',
      `There is no HSMDevice${wanted ? ` ${wanted}` : ''}. Run kubectl hsm doctor.`,
    );
  if (!other) return device;
  throw new Failure(
    'usage',
    `Choose with --device: ${named.map(({ metadata }) => keyOf(metadata)).join(', ')}.`,
  );
}

/** The operator ignores an HSMDevice in a tenant's namespace, and its rules with it. */
export function isHonoured({ status }: HSMDevice): boolean {
  return !status?.conditions?.some(({ reason }) => reason === 'NamespaceNotAllowed');
}

function isDeclaredElsewhere({ metadata }: HSMDevice): boolean {
  return Object.keys({ ...metadata.labels, ...metadata.annotations }).some((name) =>
    /^(?:meta\.helm\.sh|argocd\.argoproj\.io|\w+\.toolkit\.fluxcd\.io)\//.test(name),
  );
}
