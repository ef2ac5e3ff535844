import { parseAllDocuments } from 'yaml';
import { chartFolder } from './repository.ts';
import { runCommand } from './run-command.ts';

export const RELEASE = 'hsm-secrets-operator';
export const OPERATOR_NAMESPACE = 'hsm-secrets-operator-system';
export const OPERATOR_NAME = 'hsm-secrets-operator-controller-manager';

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; labels?: Record<string, string> };
}

/** What `helm install` would create with these values, the CRDs aside. */
export async function renderChart(
  values: object = {},
  { release = RELEASE, namespace = OPERATOR_NAMESPACE } = {},
): Promise<Manifest[]> {
  const { stdout } = await runCommand(
    'helm',
    ['template', release, chartFolder, `--namespace=${namespace}`, '--values=-'],
    { input: JSON.stringify(values) },
  );
  return parseAllDocuments(stdout).map((document) => document.toJS() as Manifest);
}
