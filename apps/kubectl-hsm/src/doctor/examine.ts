import { namesOperator } from '@hsm/api/parent-ref';
import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { API_VERSION } from '@hsm/api/resources/kind';
import { ignoreNotFound, type KubeClient } from '@hsm/runtime/kube/client';
import { isKubeError } from '@hsm/runtime/kube/error';
import { namespaces, pods } from '@hsm/runtime/kube/kinds';
import { isHonoured } from '../commands/grant.ts';
import { type Operator, operatorPods } from '../connection/find-operator.ts';
import { connect, type ConnectionOptions, connectToCluster, type Session } from '../connection/session.ts';
import { explain } from '../explain.ts';
import { checkAgentPods, checkCrds, checkDevices, checkOperatorPods } from './check-install.ts';
import { checkGrants, checkParentRefs, checkReadiness } from './check-resources.ts';
import { checkTokens } from './check-tokens.ts';
import { type Finding, findingsOf } from './finding.ts';
import { listAll, listPathUsers } from './list-path-users.ts';

/** Walks from the CRDs to the resources. A check that cannot be made never stops the later ones. */
export async function* examine(options: ConnectionOptions): AsyncGenerator<Finding> {
  const kube = connectToCluster(options);
  const discovery = await kube
    .request<{ resources: { name: string }[] }>('GET', `/apis/${API_VERSION}`)
    .catch(ignoreNotFound);
  yield* checkCrds(discovery?.resources.map(({ name }) => name) ?? []);

  let session: Session | undefined;
  try {
    session = await connect(options, kube);
  } catch (error) {
    yield faultFrom('Operator', error);
  }
  using _closing = session;
  if (session) yield* await checkWorkloads(session);
  yield* await attempt('Device', async () => checkDevices(await listAll(kube, hsmDevices)));

  const overview = await session?.client.overview().catch((error: unknown) => faultFrom('API', error));
  if (overview && 'level' in overview) yield overview;
  else if (overview) yield* overview.devices.flatMap(checkTokens);

  const fromManifests = await attempt('parentRef and grants', () => checkManifests(kube, session?.operator));
  yield* fromManifests;
  if (overview && !('level' in overview)) {
    const explained = (check: string) =>
      fromManifests.some((each) => each.check === check && each.level === 'fault');
    const rest = overview.notReady.filter(
      ({ reason }) =>
        !(reason === 'AccessDenied' && explained('Grants')) &&
        !(reason === 'Unclaimed' && explained('parentRef')),
    );
    if (rest.length > 0 || overview.notReady.length === 0) yield* checkReadiness(overview.resources, rest);
  }
}

async function checkWorkloads({ kube, operator }: Session): Promise<Finding[]> {
  const { namespace, agentSelector: labelSelector } = operator;
  return [
    ...(await attempt('Operator', async () =>
      checkOperatorPods(namespace, await operatorPods(kube, operator)),
    )),
    ...(await attempt('Agents', async () =>
      checkAgentPods(await kube.list(pods, { namespace, labelSelector })),
    )),
  ];
}

async function checkManifests(kube: KubeClient, operator: Operator | undefined): Promise<Finding[]> {
  const resources = await listPathUsers(kube);
  const ours = resources.filter(({ parentRef }) =>
    operator ? namesOperator(parentRef, operator) : parentRef,
  );
  const grants = await attempt('Grants', async () => {
    const devices = (await listAll(kube, hsmDevices)).filter(isHonoured);
    const all = await kube.list(namespaces, { metadataOnly: true });
    const labels = new Map(all.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
    return devices.length > 0 ? checkGrants(devices, ours, labels) : [];
  });
  return [...(operator ? checkParentRefs(operator, resources) : []), ...grants];
}

function attempt(check: string, run: () => Promise<Finding[]>): Promise<Finding[]> {
  return run().catch((error: unknown) => [
    isKubeError(error, 403)
      ? findingsOf(check).skipped('your role cannot see enough')
      : faultFrom(check, error),
  ]);
}

function faultFrom(check: string, error: unknown): Finding {
  const [problem = '', ...advice] = explain(error)
    .message.replace(/ ?Run kubectl hsm doctor.*/, '')
    .split('\n');
  return findingsOf(check).fault(problem, advice.join('\n') || undefined);
}
