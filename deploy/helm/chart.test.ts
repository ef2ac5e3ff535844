import { readdirSync } from 'node:fs';
import { AGENT_IDENTITY, OPERATOR_IDENTITY } from '@hsm/protocol/identities';
import { OPERATOR_NAMESPACE, RELEASE, renderChart } from '@hsm/testkit/chart';
import { type ControlPlane, startControlPlane } from '@hsm/testkit/control-plane/control-plane';
import { chartFolder, crdFolder, repositoryRoot } from '@hsm/testkit/repository';
import { runCommand } from '@hsm/testkit/run-command';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';

const EVERYTHING = {
  controllerManager: { replicas: 2, priorityClassName: 'system-cluster-critical' },
  imagePullSecrets: [{ name: 'registry' }],
  podLabels: { team: 'platform' },
  podAnnotations: { 'sidecar.istio.io/inject': 'false' },
  tolerations: [{ operator: 'Exists' }],
  hsmdevice: { enabled: true },
  hsmsecret: { enabled: true, secrets: [{ name: 'db', autoSync: false }] },
  agentTls: { certManager: { enabled: true } },
  agent: {
    extraEnv: [{ name: 'HSM_LOG_LEVEL', value: 'warn' }],
    extraVolumes: [{ name: 'module', emptyDir: {} }],
    extraVolumeMounts: [{ name: 'module', mountPath: '/opt/module' }],
  },
  networkPolicy: { apiFrom: [{ namespaceSelector: {} }], agentEgress: [{ ports: [{ port: 12345 }] }] },
  metrics: {
    serviceMonitor: { enabled: true },
    prometheusRule: { enabled: true },
    dashboard: { enabled: true },
  },
};

async function rendered(kind: string, values = {}) {
  const objects = (await renderChart(values)).filter((object) => object.kind === kind);
  return JSON.parse(JSON.stringify(objects));
}

test('renders the same each time', async () => {
  expect(await renderChart(EVERYTHING)).toEqual(await renderChart(EVERYTHING));
});

test.each([
  ['hsm-secrets-operator', 'hsm-secrets-operator'],
  ['prod', 'prod-hsm-secrets-operator'],
])("keeps the predecessor's names and selector for release %s", async (release, fullname) => {
  const objects = await renderChart({}, { release, namespace: '123' });

  expect(objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual(
    expect.arrayContaining([
      `ServiceAccount ${fullname}`,
      `ServiceAccount ${fullname}-kubectl-hsm`,
      `Service ${fullname}-api`,
      `Service ${fullname}-metrics-service`,
      `ClusterRole ${fullname}-manager-role`,
      `ClusterRoleBinding ${fullname}-manager-rolebinding`,
      `RoleBinding ${fullname}-leader-election-rolebinding`,
    ]),
  );
  expect(new Set(objects.map(({ metadata }) => metadata.namespace))).toEqual(new Set(['123', undefined]));
  const deployment = objects.find(({ kind }) => kind === 'Deployment');
  expect(deployment).toHaveProperty('metadata.name', `${fullname}-controller-manager`);
  expect(deployment).toHaveProperty('spec.selector.matchLabels', {
    'app.kubernetes.io/name': 'hsm-secrets-operator',
    'app.kubernetes.io/instance': release,
    'control-plane': 'controller-manager',
  });
});

test("accepts the predecessor's values, and passes on those that worked", async () => {
  const [deployment] = await rendered('Deployment', {
    discoveryImage: { tag: '' },
    discovery: { syncInterval: '30s' },
    webhook: { enabled: false },
    api: { port: 9000, metrics: { enabled: true } },
    agentTls: { enabled: true, caSecretName: 'hsm-mtls-ca', leafValidity: '2160h', renewBefore: '1h30m' },
    crds: { keep: true },
    config: { verboseLogging: true, defaultSyncInterval: 300 },
  });

  expect(deployment.spec.template.spec.containers[0].env).toEqual(
    expect.arrayContaining([
      { name: 'HSM_API_PORT', value: '9000' },
      { name: 'HSM_TLS_CA_SECRET', value: 'hsm-mtls-ca' },
      { name: 'HSM_TLS_VALIDITY_SECONDS', value: '7776000' },
      { name: 'HSM_TLS_RENEW_BEFORE_SECONDS', value: '5400' },
      { name: 'HSM_LOG_LEVEL', value: 'debug' },
    ]),
  );
});

test('makes HSMSecrets that are ours, are kept on uninstall, and keep a false value', async () => {
  expect(await rendered('HSMSecret', EVERYTHING)).toMatchObject([
    {
      metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } },
      spec: {
        autoSync: false,
        parentRef: { name: `${RELEASE}-controller-manager`, namespace: OPERATOR_NAMESPACE },
      },
    },
  ]);
});

test("passes on an HSMSecret's template to the byte", async () => {
  const template = { file: '---\n<a & "b"> {{ key }} # no\r\n\u{1F511}\n\n' };
  const secrets = [{ name: 'db', template }];

  expect(await rendered('HSMSecret', { hsmsecret: { enabled: true, secrets } })).toMatchObject([
    { spec: { template } },
  ]);
});

test('keeps a name that looks like a number or a boolean as text', async () => {
  const objects = await renderChart({
    serviceAccount: { name: '123' },
    agentTls: {
      ...EVERYTHING.agentTls,
      caSecretName: 'true',
      serverSecretName: '1e3',
      clientSecretName: 'null',
    },
  });

  expect(JSON.stringify(objects).match(/"\w*name":[^"]\w*/gi)).toBeNull();
});

test('takes null for any value that may be left out', async () => {
  const placement = {
    podAnnotations: null,
    podLabels: null,
    nodeSelector: null,
    tolerations: null,
    affinity: null,
  };
  const lists = { extraEnv: null, extraVolumes: null, extraVolumeMounts: null, initContainers: null };
  const pcscd = { resources: null, deviceResource: 'squat.ai/hsm' };

  const [agent] = await rendered('DaemonSet', { ...placement, agent: { ...placement, ...lists, pcscd } });

  expect(agent.spec.template.spec.initContainers[0].resources).toEqual({ limits: { 'squat.ai/hsm': 1 } });
});

test('opens each port that serves metrics only to metricsFrom', async () => {
  const metricsFrom = [{ podSelector: { matchLabels: { app: 'prometheus' } } }];
  const peers = async (values) =>
    (await rendered('NetworkPolicy', values))
      .flatMap(({ spec }) => spec.ingress)
      .filter(({ ports }) => ports.some(({ port }) => ['health', 'metrics'].includes(port)))
      .map(({ from }) => from);

  expect(await peers({ networkPolicy: { metricsFrom } })).toEqual([metricsFrom, metricsFrom]);
  expect(await peers({ metrics: { enabled: false } })).toEqual([]);
});

test("gives the CRD Job's pod the labels and annotations that a mesh or a policy goes by", async () => {
  const [job] = await rendered('Job', EVERYTHING);

  expect(job.spec.template.metadata).toEqual({
    labels: EVERYTHING.podLabels,
    annotations: EVERYTHING.podAnnotations,
  });
});

test('lets the CRD Job change exactly our CRDs', async () => {
  const role = (await rendered('ClusterRole')).find(({ metadata }) => metadata.name.endsWith('-crds'));
  const names = readdirSync(crdFolder).map((file) => file.replace('.yaml', '.hsm.j5t.io'));
  expect(new Set(role.rules[0].resourceNames)).toEqual(new Set(names));
});

test('asks cert-manager for the identities that each side insists on, from a CA of their own', async () => {
  const [authority, agent, operator] = await rendered('Certificate', EVERYTHING);

  expect(agent.spec).toMatchObject({
    dnsNames: [AGENT_IDENTITY],
    issuerRef: { name: authority.metadata.name, kind: 'Issuer' },
  });
  expect(agent.spec.usages).not.toContain('client auth');
  expect(operator.spec.dnsNames).toEqual(
    expect.arrayContaining([OPERATOR_IDENTITY, `${RELEASE}-api.${OPERATOR_NAMESPACE}.svc`]),
  );
});

describe('the agent pod', () => {
  const podOf = async (values = {}) => (await rendered('DaemonSet', values))[0].spec.template.spec;

  test('has no credentials, and only its sidecar reaches USB', async () => {
    const pod = await podOf();

    expect(pod).toMatchObject({
      automountServiceAccountToken: false,
      nodeSelector: { 'hsm.j5t.io/enabled': 'true' },
    });
    expect(pod.containers[0].volumeMounts).not.toContainEqual(expect.objectContaining({ name: 'usb' }));
    expect(pod.initContainers[0].volumeMounts.map(({ name }) => name)).toEqual(['pcscd', 'usb']);
  });

  test("trades privilege and the host's devices for a device plugin's resource", async () => {
    const pod = await podOf({ agent: { pcscd: { deviceResource: 'squat.ai/hsm' } } });

    expect(JSON.stringify(pod)).not.toMatch(/privileged|hostPath/);
    expect(pod.initContainers[0].resources.limits).toEqual({ memory: '64Mi', 'squat.ai/hsm': 1 });
  });

  test('takes a node selector in place of the default label', async () => {
    expect((await podOf({ agent: { nodeSelector: { usb: 'yes' } } })).nodeSelector).toEqual({ usb: 'yes' });
  });
});

describe('on an API server', () => {
  let plane: ControlPlane;
  const helm = (...args: string[]) =>
    runCommand(
      'helm',
      [...args, `--namespace=${OPERATOR_NAMESPACE}`, `--kubeconfig=${plane.kubeconfigPath}`],
      { allowFailure: true },
    );
  beforeAll(async () => {
    plane = await startControlPlane();
  });
  afterAll(() => plane.stop());

  test.each([
    ['controllerManager.replicas=two', 'replicas'],
    ['controllerManager.replica=2', "'replica'"],
    ['controllerManager.replicas=2,leaderElection.enabled=false', 'leaderElection.enabled'],
    ['controllerManager.resources.limits.memory=1GB', 'limits/memory'],
    ['api.port=8080', 'api.port'],
    ['health.port=8443', 'health.port'],
    ['agentTls.serverSecretName=tls,agentTls.caSecretName=tls', 'serverSecretName'],
    [`fullnameOverride=${'a'.repeat(48)}`, 'fullnameOverride'],
    ['nameOverride=a.b', 'fullnameOverride'],
    ['image.pullPolicy=Sometimes', 'pullPolicy'],
    ['agentTls.enabled=false', 'agentTls/enabled'],
    ['agentTls.leafValidity=90d', 'leafValidity'],
    ['agentTls.renewBefore=9999h', 'agentTls.renewBefore'],
    ['hsmdevice.devices[0].name=a,hsmdevice.devices[0].deviceType=Pico', 'deviceType'],
    [
      'hsmdevice.devices[0].name=a,hsmdevice.devices[0].deviceType=Generic,hsmdevice.devices[0].pkcs11.pin=1',
      "'pin'",
    ],
    [
      'hsmdevice.enabled=true,hsmdevice.devices[0].name=a,hsmdevice.devices[0].deviceType=Generic,hsmdevice.devices[0].namespace=b',
      'deviceNamespaces',
    ],
  ])('refuses to install with %s, and names the field', async (setting, field) => {
    const { code, stderr } = await helm('install', RELEASE, chartFolder, '--no-hooks', '--set', setting);

    expect(code).toBe(1);
    expect(stderr).toContain(field);
  });

  test('installs its CRDs and a first HSMDevice at once, and leaves both on uninstall', async () => {
    const flags = ['--no-hooks', '--create-namespace', '--set=hsmdevice.enabled=true'];
    expect(await helm('install', RELEASE, chartFolder, ...flags)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`kubectl create secret generic hsm-pin -n ${OPERATOR_NAMESPACE}`),
    });

    expect(await helm('uninstall', RELEASE)).toMatchObject({ code: 0 });

    expect((await plane.kubectl(['get', 'hsmdevices', '-A', '-o', 'name'])).stdout).toBe(
      'hsmdevice.hsm.j5t.io/hsm\n',
    );
  });

  test('is valid with every option on, and restricted but for pcscd', async () => {
    await plane.kubectl(['create', 'namespace', 'strict']);
    await plane.kubectl(['label', 'namespace', 'strict', 'pod-security.kubernetes.io/warn=restricted']);
    const values = { ...EVERYTHING, agent: { ...EVERYTHING.agent, pcscd: { enabled: false } } };
    const items = (await renderChart(values, { namespace: 'strict' })).filter(
      ({ apiVersion }) => !/cert-manager|coreos|hsm/.test(apiVersion),
    );

    const { stdout, stderr } = await plane.kubectl(
      ['apply', '--server-side', '--dry-run=server', '--validate=strict', '-f', '-'],
      {
        input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
      },
    );

    expect(stderr).toBe('');
    expect(stdout).toMatch(/poddisruptionbudget.*applied/);
  });

  test('applies as a kustomization, whose CRDs and namespace outlive a removal or a prune', async () => {
    const deploy = `${repositoryRoot}/deploy`;
    const { stdout } = await plane.kubectl(['apply', '--server-side', '--force-conflicts', '-k', deploy]);
    expect(stdout.match(/^customresourcedefinition/gm)).toHaveLength(readdirSync(crdFolder).length);
    expect(stdout).toContain(`deployment.apps/${RELEASE}-controller-manager`);

    await plane.kubectl(['delete', '-f', `${deploy}/manifests/operator.yaml`]);

    const { items } = JSON.parse((await plane.kubectl(['get', 'crd,namespace', '-o', 'json'])).stdout);
    const kept = items.filter(
      ({ metadata }) =>
        !metadata.deletionTimestamp &&
        metadata.annotations?.['kustomize.toolkit.fluxcd.io/prune'] === 'disabled',
    );
    expect(kept.map(({ kind }) => kind)).toEqual([
      ...readdirSync(crdFolder).map(() => 'CustomResourceDefinition'),
      'Namespace',
    ]);
  });
});
