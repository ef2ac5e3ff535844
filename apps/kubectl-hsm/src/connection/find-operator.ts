import type { KubeClient } from '@hsm/runtime/kube/client';
import { isKubeError } from '@hsm/runtime/kube/error';
import { keyOf, type Kind } from '@hsm/runtime/kube/kind';
import { type Pod, pods, type Service, services } from '@hsm/runtime/kube/kinds';
import { Failure } from '@hsm/terminal/failure';

/** The chart's `nameOverride` changes the `name` label, and not these. */
const SERVICE_LABELS = 'app.kubernetes.io/part-of=hsm-secrets-operator,app.kubernetes.io/component=api';
const USUAL_NAMESPACE = 'hsm-secrets-operator-system';
const SERVICE_SUFFIX = '-api';

const clusterRoleBindings: Kind<{ subjects?: { namespace?: string }[] }> = {
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRoleBinding',
  plural: 'clusterrolebindings',
};

export interface Operator {
  readonly namespace: string;
  /** The prefix of the chart's resource names. */
  readonly fullname: string;
  /** The Deployment, which is what an HSMSecret's `parentRef` names. */
  readonly name: string;
  readonly podSelector: string;
  readonly agentSelector: string;
}

/**
 * Finds the operator by its Service. It gets the user's token, and any tenant can label a Service,
 * so a second match is never settled by guessing, and an only match is not trusted just anywhere.
 */
export async function findOperator(kube: KubeClient, chosen: string | undefined): Promise<Operator> {
  const search = async (namespace: string | undefined) => {
    const found = await kube
      .list(services, { namespace, labelSelector: SERVICE_LABELS })
      .catch((error: unknown) => {
        throw namespace && isKubeError(error, 403) ? tunnelDenied(namespace) : error;
      });
    return { namespace, matches: found.filter(({ metadata }) => metadata.name.endsWith(SERVICE_SUFFIX)) };
  };
  const { namespace, matches } = await search(chosen || undefined).catch((error: unknown) => {
    if (isKubeError(error, 403)) return search(USUAL_NAMESPACE);
    throw error;
  });

  const [service, other] = matches;
  if (!service) {
    throw new Failure(
      'unavailable',
      namespace
        ? `The operator is not in namespace ${namespace}. -n names the operator's namespace, not a secret's.`
        : 'The operator is not installed in this cluster, or its API is turned off. Install its Helm chart.',
    );
  }
  if (other) {
    const names = matches.map(({ metadata }) => keyOf(metadata)).join(', ');
    throw new Failure(
      'usage',
      `Several Services claim to be the operator: ${names}. Choose with -n NAMESPACE.`,
    );
  }
  const operator = operatorBehind(service);
  if (namespace || operator.namespace === USUAL_NAMESPACE || (await isVouchedFor(kube, operator))) {
    return operator;
  }
  throw new Failure(
    'usage',
    `Service ${keyOf(service.metadata)} claims to be the operator, which you cannot confirm.\n` +
      `If the operator was installed there, add -n ${operator.namespace}, or set HSM_OPERATOR_NAMESPACE.`,
  );
}

/** The chart makes this ClusterRoleBinding, and a tenant cannot. */
async function isVouchedFor(kube: KubeClient, { namespace, fullname }: Operator): Promise<boolean> {
  const name = `${fullname}-kubectl-hsm`;
  const binding = await kube.get(clusterRoleBindings, { name }).catch((error: unknown) => {
    if (!isKubeError(error, 403)) throw error;
  });
  return binding?.subjects?.some((subject) => subject.namespace === namespace) ?? false;
}

function operatorBehind({ metadata, spec }: Service): Operator {
  const fullname = metadata.name.slice(0, -SERVICE_SUFFIX.length);
  const release = Object.entries(spec?.selector ?? {})
    .filter(([name]) => name !== 'control-plane')
    .map((label) => label.join('='));
  return {
    namespace: metadata.namespace,
    fullname,
    name: `${fullname}-controller-manager`,
    podSelector: [...release, 'control-plane=controller-manager'].join(','),
    agentSelector: [...release, 'app.kubernetes.io/component=agent'].join(','),
  };
}

export function isPodReady({ metadata, status }: Pod): boolean {
  const ready = status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
  return ready === true && !metadata.deletionTimestamp;
}

export function operatorPods(kube: KubeClient, { namespace, podSelector }: Operator): Promise<Pod[]> {
  return kube.list(pods, { namespace, labelSelector: podSelector }).catch((error: unknown) => {
    throw isKubeError(error, 403) ? tunnelDenied(namespace) : error;
  });
}

export function tunnelDenied(namespace: string, fullname = 'hsm-secrets-operator'): Failure {
  return new Failure(
    'denied',
    `You may not open a tunnel to the operator in namespace ${namespace}. If it runs elsewhere, add -n NAMESPACE.\n` +
      'Otherwise ask an administrator for:\n' +
      `  kubectl -n ${namespace} create rolebinding NAME --role=${fullname}-tunnel --user=YOU`,
  );
}
