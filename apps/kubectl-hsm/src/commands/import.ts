import type { Client } from '@hsm/api/rest/client';
import { decodeValues } from '@hsm/api/rest/values';
import type { KubeClient } from '@hsm/runtime/kube/client';
import { isKubeError } from '@hsm/runtime/kube/error';
import { type Secret, secrets } from '@hsm/runtime/kube/kinds';
import { Failure } from '@hsm/terminal/failure';
import { count, note, some } from '@hsm/terminal/output';
import { withProgress } from '@hsm/terminal/progress';
import { addPlanOptions, type PlanOptions } from '@hsm/terminal/run-plan';
import type { Command } from 'commander';
import { connect } from '../connection/session.ts';
import { type CommonOptions, defineCommand, namespaceName } from './define-command.ts';
import { readIfPresent, type Stored } from './read-if-present.ts';
import { storeMany } from './store-many.ts';

interface ImportOptions extends CommonOptions, PlanOptions {
  readonly fromNamespace: string;
  readonly selector?: string;
}

const PARALLEL_READS = 32;

/** Types that belong to this one cluster, and would only use up a token's room. */
const CLUSTER_BOUND: Partial<Record<string, string>> = {
  'kubernetes.io/service-account-token': 'ServiceAccount tokens',
  'bootstrap.kubernetes.io/token': 'bootstrap tokens',
  'helm.sh/release.v1': "Helm's release records",
};

export function addImportCommand(program: Command): void {
  const command = defineCommand(program, {
    name: 'import',
    summary: 'Store existing Kubernetes Secrets at NAMESPACE/NAME',
    details: 'The Secrets are left as they are. It overwrites a stored secret only if you ask.',
    examples: [
      'import db tls --from-namespace orders',
      'import --from-namespace orders -l app=api --dry-run',
    ],
  })
    .argument('[names...]', 'the Secrets; all of them if none is named')
    .requiredOption('--from-namespace <namespace>', 'where they are', namespaceName)
    .option('-l, --selector <selector>', 'only Secrets with these labels');
  addPlanOptions(command).action(importSecrets);
}

async function importSecrets(names: string[], options: ImportOptions): Promise<void> {
  const { fromNamespace: namespace, selector } = options;
  if (names.length > 0 && selector !== undefined)
    throw new Failure('usage', 'Give names or --selector, not both.');
  using session = await connect(options);
  const { kube, client } = session;
  const found = await withProgress(`Reading Secrets in ${namespace}`, async () =>
    names.length > 0 ? readNamed(kube, namespace, names) : readMatching(kube, namespace, selector),
  );
  if (found.length === 0)
    throw new Failure('notFound', `Namespace ${namespace} has no such Secrets to import.`);

  const incoming = found.map(({ metadata, data = {} }) => ({
    path: `${namespace}/${metadata.name}`,
    data: decodeValues(data),
  }));
  const stored = await readStored(client, `${namespace}/`, new Set(incoming.map(({ path }) => path)));
  await storeMany(incoming, stored, client.batch, options);
}

function readNamed(kube: KubeClient, namespace: string, names: readonly string[]): Promise<Secret[]> {
  return Array.fromAsync(new Set(names), async (name) => {
    const secret = await kube.get(secrets, { namespace, name });
    if (!secret)
      throw new Failure('notFound', `There is no Secret ${namespace}/${name}. Nothing was imported.`);
    if (!secret.data)
      throw new Failure('usage', `Secret ${namespace}/${name} is empty. Nothing was imported.`);
    return secret;
  });
}

async function readMatching(kube: KubeClient, namespace: string, labelSelector?: string): Promise<Secret[]> {
  const all = await kube.list(secrets, { namespace, labelSelector }).catch((error: unknown) => {
    throw isKubeError(error, 400) ? new Failure('usage', '--selector takes labels, such as app=api.') : error;
  });
  const groups = Map.groupBy(all, ({ type = '', data, metadata }) => {
    if (metadata.labels?.['managed-by'] === 'hsm-secrets-operator') return 'Secrets that come from a token';
    return data ? CLUSTER_BOUND[type] : 'empty Secrets';
  });
  for (const [kind, group] of groups) {
    if (kind) note(`Skipping ${kind}: ${some(group.map(({ metadata }) => metadata.name))}.`);
  }
  return groups.get(undefined) ?? [];
}

/** Reads path by path, since the bulk route needs the right to make backups. */
function readStored(
  client: Client,
  prefix: string,
  wanted: ReadonlySet<string>,
): Promise<Map<string, Stored>> {
  return withProgress('Comparing', async (report) => {
    const paths = (await client.listSecrets({ prefix })).secrets.filter((path) => wanted.has(path));
    const stored = new Map<string, Stored>();
    for (let start = 0; start < paths.length; start += PARALLEL_READS) {
      report(`${start} of ${count(paths.length, 'secret')}`);
      const reads = paths.slice(start, start + PARALLEL_READS).map(async (path) => {
        const secret = await readIfPresent(client, path);
        if (secret) stored.set(path, secret);
      });
      await Promise.all(reads);
    }
    return stored;
  });
}
