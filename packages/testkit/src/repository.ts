import { join } from 'node:path';

export const repositoryRoot = join(import.meta.dirname, '../../..');
export const chartFolder = join(repositoryRoot, 'deploy/helm/hsm-secrets-operator');
export const crdFolder = join(repositoryRoot, 'deploy/crds');

/** The programs as `turbo run build` leaves them. */
export const builtPrograms = {
  'hsm-operator': join(repositoryRoot, 'apps/operator/dist/hsm-operator.js'),
  'hsm-agent': join(repositoryRoot, 'apps/agent/dist/hsm-agent.js'),
  'hsm-token': join(repositoryRoot, 'apps/agent/dist/hsm-token.js'),
  'kubectl-hsm': join(repositoryRoot, 'apps/kubectl-hsm/dist/kubectl-hsm.js'),
};

export type Programs = typeof builtPrograms;
