import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { daemonSets, deployments, secrets, statefulSets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { expect, test } from '@jest/globals';
import { expectNoLeak, waitForQuiet } from '../testing/tenant.ts';
import { refuseWrites } from '../testing/write-barrier.ts';
import { first, giveEachTestATenant, kube, sandbox, second, tenant } from './testing/tenants.ts';

giveEachTestATenant();

const createWorkload = (kind, name, pod = {}, container = {}) =>
  kube.create(kind, {
    metadata: tenant.ref(name),
    spec: {
      selector: { matchLabels: { name } },
      template: {
        metadata: { labels: { name } },
        spec: { containers: [{ name, image: 'example.invalid/app', ...container }], ...pod },
      },
    },
  });
const rollouts = async () => {
  const all = await Promise.all(
    [deployments, statefulSets, daemonSets].map((kind) => kube.list(kind, { namespace: tenant.namespace })),
  );
  return Object.fromEntries(all.flat().map(({ metadata }) => [metadata.name, metadata.generation - 1]));
};
const expectRollouts = (expected) =>
  eventually(async () => {
    expect(await rollouts()).toEqual(expected);
    expect((await tenant.resource('db')).status.restartPending).toBeUndefined();
  });

test('one rollout for a burst of changes, and none for a first sync, a label or a repair', async () => {
  await createWorkload(deployments, 'env', {}, { envFrom: [{ secretRef: { name: 'db' } }] });
  await createWorkload(statefulSets, 'volume', { volumes: [{ name: 'db', secret: { secretName: 'db' } }] });
  await createWorkload(daemonSets, 'named');
  await createWorkload(deployments, 'other', {}, { envFrom: [{ secretRef: { name: 'db-prod' } }] });
  const workloads = [
    { kind: 'DaemonSet', name: 'named' },
    { kind: 'Deployment', name: 'absent' },
  ];
  await tenant.sync('db', { password: '0' }, { restart: { auto: true, workloads } });
  await tenant.edit('db', { secretLabels: { new: '1' } });
  await tenant.reaches('db', 'Synced');
  await kube.delete(secrets, tenant.ref('db'));
  await tenant.holds('db', { password: '0' });
  await waitForQuiet(sandbox);
  await expectRollouts({ env: 0, volume: 0, named: 0, other: 0 });

  for (const password of '123') await tenant.store('db', { password });
  await tenant.holds('db', { password: '3' });
  await expectRollouts({ env: 1, volume: 1, named: 1, other: 0 });
  await eventually(async () =>
    expect(await tenant.events()).toContain('WorkloadNotFound: There is no Deployment/absent to restart'),
  );
});

test('a workload that refuses its patch is named and tried again, and holds up no other', async () => {
  for (const name of ['frozen', 'free']) {
    await createWorkload(deployments, name, {}, { envFrom: [{ secretRef: { name: 'db' } }] });
  }
  await tenant.sync('db', { password: first }, { restart: { auto: true } });
  await refuseWrites(sandbox, "object.metadata.name == 'frozen'");
  await tenant.store('db', { password: second });
  await eventually(async () =>
    expect((await tenant.resource('db')).status.conditions).toMatchObject([
      { type: 'Ready', status: 'True' },
      { type: 'Restarted', status: 'False', message: expect.stringContaining('deployments/frozen') },
    ]),
  );
  expect(await rollouts()).toEqual({ frozen: 0, free: 1 });

  await refuseWrites(sandbox, 'false');
  await expectRollouts({ frozen: 1, free: 1 });
  expect((await tenant.resource('db')).status.conditions).toHaveLength(1);
});

test("the operator's death loses no rollout, and its restart causes none", async () => {
  const [{ process: operator }] = sandbox.operators;
  await createWorkload(deployments, 'app');
  const { status } = await tenant.sync(
    'db',
    { password: first },
    { restart: { workloads: [{ kind: 'Deployment', name: 'app' }] } },
  );
  await tenant.store('db', { password: second });
  await tenant.holds('db', { password: second });
  await operator.kill();
  // As if it had died between the Secret and the status.
  await kube.patch(
    hsmSecrets,
    tenant.ref('db'),
    { status: { ...status, restartPending: null } },
    { subresource: 'status' },
  );
  await operator.start();
  await expectRollouts({ app: 1 });

  await operator.restart();
  await eventually(() => tenant.store('later', { password: first }));
  await tenant.sync('later', { password: first });
  await waitForQuiet(sandbox);
  await expectRollouts({ app: 1 });
});

test('no value has leaked', () => expectNoLeak(sandbox));
