import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { AGENT_IDENTITY, OPERATOR_IDENTITY } from '@hsm/protocol/identities';
import { configMaps, nodes as kubeNodes, pods, secrets, services } from '@hsm/runtime/kube/kinds';
import { RELEASE } from '@hsm/testkit/chart';
import { createAuthority } from '@hsm/testkit/control-plane/authority';
import { eventually } from '@hsm/testkit/eventually';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import {
  agentOn,
  APP_NAMESPACE,
  cleanCluster,
  expectOpenTokens,
  expectReady,
  expectSecret,
  helm,
  hsm,
  installChart,
  kube,
  kubectl,
  leader,
  namespace,
  operatorPods,
  PATIENCE,
  prepareCluster,
  runPod,
  store,
} from './testing/cluster.ts';
import { crash, expectPcscdToAnswer, inOperatorPod, memoryOf, metricsOf } from './testing/inside-pods.ts';
import { alertRules, dashboardQueries } from './testing/monitoring-files.ts';
import { mirroredValues, operatorImage } from './testing/values.ts';

const PATH = `${APP_NAMESPACE}/db`;
const DB = { namespace: APP_NAMESPACE, name: 'db' };
const values = mirroredValues();
let nodes: string[];

beforeAll(async () => {
  nodes = await prepareCluster();
  await installChart(values);
  await expectOpenTokens(2);
  await hsm(['create', PATH, '--from-literal=password=first', '--sync', `${APP_NAMESPACE}/db`]);
});
afterAll(cleanCluster);

async function expectToFollow(value: string) {
  await store(PATH, 'password', value);
  await expectSecret('db', 'password', value);
}

test('a pod reads a synced Secret', async () => {
  const env = [{ name: 'PASSWORD', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } }];
  expect(
    await runPod('reader', { image: operatorImage.reference, command: ['printenv', 'PASSWORD'], env }),
  ).toBe('first\n');
});

test('the plugin reads through a port-forward, and finds nothing wrong', async () => {
  expect((await hsm(['get', PATH, '--key=password', '--raw'])).stdout).toBe('first');
  await eventually(() => hsm(['doctor']), PATIENCE);
});

test("the agent's container reaches pcscd, which has no polkit to ask", async () => {
  await expectPcscdToAnswer((await agentOn(nodes[0])).metadata.name);
});

test('at rest, the agent pod stays under 150 MiB', async () => {
  const agents = await Promise.all(nodes.map(agentOn));
  const measured = [...agents, ...(await operatorPods())];
  const usage = await Promise.all(measured.map(memoryOf));
  console.log(measured.map(({ metadata }, index) => `${metadata.name}: ${usage[index]} MiB`).join('\n'));

  expect(Math.max(...usage.slice(0, agents.length))).toBeLessThan(150);
});

test("the agent answers only a client with the operator's certificate", async () => {
  const identity = async (name: string) => {
    const { data = {} } = (await kube.get(secrets, { namespace, name: `${RELEASE}-${name}-tls` }))!;
    return { cert: atob(data['tls.crt']!), key: atob(data['tls.key']!), ca: atob(data['ca.crt']!) };
  };
  const operator = await identity('operator');
  const stranger = await (await createAuthority(['127.0.0.1'])).issue({ user: OPERATOR_IDENTITY });
  const url = `https://${(await agentOn(nodes[0])).status?.podIP}:9090`;
  const call = async (credential: object) => {
    const tls = { ca: operator.ca, servername: AGENT_IDENTITY, ...credential };
    return inOperatorPod('call-agent', { url, tls });
  };

  expect(await call(operator)).toBe('answered');
  expect(await call({})).toBe('refused');
  expect(await call(stranger)).toBe('refused');
  expect(await call(await identity('agent'))).toBe('refused');
});

test('from the network, the REST API is served only over TLS', async () => {
  const { spec } = (await kube.get(services, { namespace, name: `${RELEASE}-api` }))!;
  const ca = (await kube.get(configMaps, { namespace, name: `${RELEASE}-ca` }))?.data?.['ca.crt'];
  const tls = { ca, servername: `${RELEASE}-api.${namespace}.svc` };

  expect(
    await inOperatorPod('get-status', { url: `https://${spec?.clusterIP}:8443/api/v1/health`, tls }),
  ).toBe('200');
  expect(await inOperatorPod('get-status', { url: `http://${spec?.clusterIP}:8090/api/v1/health` })).toBe(
    'ECONNREFUSED',
  );
});

test('the pods serve every metric that an alert or the dashboard uses', async () => {
  const served = (await metricsOf(await leader())) + (await metricsOf(await agentOn(nodes[0])));
  const queries = [...alertRules.map(({ expr }) => expr), ...dashboardQueries].join();
  const used = new Set(queries.replaceAll('_bucket', '').match(/hsm_\w+/g));

  expect([...used].filter((name) => !served.includes(`# TYPE ${name} `))).toEqual([]);
});

test('a killed leader is replaced', async () => {
  const killed = await leader();

  await crash(killed);
  await kubectl(['delete', 'pod', killed.metadata.name, '--force', '--grace-period=0']);

  expect((await leader()).metadata.name).not.toBe(killed.metadata.name);
  await expectToFollow('after-failover');
});

test('deleted agent pods return and serve again, and the Secret is untouched meanwhile', async () => {
  const before = await kube.get(secrets, DB);

  await kubectl(['delete', 'pod', '--selector=app.kubernetes.io/component=agent']);
  await Promise.all(nodes.map(agentOn));
  await expectOpenTokens(2);

  expect(await kube.get(secrets, DB)).toEqual(before);
  await expectToFollow('after-agents');
});

test('helm upgrade replaces every pod, upgrades the CRDs and rewrites no Secret', async () => {
  const versions = async () =>
    (await kube.list(secrets))
      .filter(
        ({ metadata, type }) =>
          [namespace, APP_NAMESPACE].includes(metadata.namespace) && !type?.startsWith('helm.sh/'),
      )
      .map(({ metadata }) => `${metadata.name} ${metadata.uid} ${metadata.resourceVersion}`);
  const crd = ['crd', 'hsmsecrets.hsm.j5t.io'];
  await kubectl([
    'patch',
    ...crd,
    '--type=json',
    '--patch=[{"op":"remove","path":"/spec/names/shortNames"}]',
  ]);
  const before = await versions();
  const oldPods = (await kube.list(pods, { namespace })).map(({ metadata }) => metadata.name);

  await installChart({ ...values, config: { verboseLogging: true } });
  await eventually(async () => {
    expect(
      (await kube.list(pods, { namespace })).filter(({ metadata }) => oldPods.includes(metadata.name)),
    ).toEqual([]);
  }, PATIENCE);
  await expectOpenTokens(2);
  // Proof that the new leader has been over the resource.
  await kube.patch(hsmSecrets, DB, { spec: { syncInterval: 31 } });
  await expectReady(DB);

  expect(await versions()).toEqual(before);
  expect((await kubectl(['get', ...crd, '--output=jsonpath={.spec.names.shortNames}'])).stdout).toContain(
    'hsmsec',
  );
});

test("with a device plugin's resource, pcscd runs unprivileged", async () => {
  const deviceResource = 'hsm.j5t.io/test-device';
  const advertise = (count: string | null) =>
    Promise.all(
      nodes.map((name) =>
        kube.patch(
          kubeNodes,
          { name },
          { status: { capacity: { [deviceResource]: count } } },
          { subresource: 'status' },
        ),
      ),
    );
  await using _ = {
    [Symbol.asyncDispose]: async () => {
      await advertise(null);
    },
  };
  await advertise('1');

  await installChart({ ...values, agent: { ...values.agent, pcscd: { deviceResource } } });
  await kubectl(['rollout', 'status', `daemonset/${RELEASE}-agent`]);

  const agent = (await agentOn(nodes[0])).metadata.name;
  expect(
    (await kubectl(['exec', agent, '-c', 'pcscd', '--', 'grep', 'CapEff', '/proc/1/status'])).stdout,
  ).toMatch(/\s0+$/m);
  await expectPcscdToAnswer(agent);
});

test('helm uninstall leaves the CRDs, the resources and the Secret', async () => {
  const before = await kube.get(secrets, DB);

  await helm(['uninstall', RELEASE, '--wait']);

  expect((await kubectl(['get', 'hsmsecrets,hsmdevices', '-A', '--output=name'])).stdout).toMatch(
    /\/db\n.*\/soft\n/,
  );
  expect(await kube.get(secrets, DB)).toEqual(before);
});
