import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { runCommand } from '@hsm/testkit/run-command';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import {
  APP_NAMESPACE,
  cleanCluster,
  expectOpenTokens,
  expectSecret,
  hsm,
  installChart,
  kube,
  kubectl,
  leader,
  PATIENCE,
  prepareCluster,
  store,
} from './testing/cluster.ts';
import { mirroredValues, TOKEN_NODE_LABEL } from './testing/values.ts';

const NOT_FOUND = 3;
const KEPT = `${APP_NAMESPACE}/kept`;
const DELETED = `${APP_NAMESPACE}/deleted`;
const setLink = (node: string, state: 'up' | 'down') =>
  runCommand(process.env.HSM_TEST_NODE_LINK!, [node, state]);
const expectMirrorsToAgree = () => eventually(() => hsm(['mirror', 'sync']), PATIENCE);
let nodes: string[] = [];

beforeAll(async () => {
  nodes = await prepareCluster();
  const apart = {
    topologyKey: 'kubernetes.io/hostname',
    labelSelector: { matchLabels: { 'control-plane': 'controller-manager' } },
  };
  await installChart({
    ...mirroredValues(),
    nodeSelector: { [TOKEN_NODE_LABEL]: 'true' },
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } },
  });
  await expectOpenTokens(2);
});
afterAll(async () => {
  for (const node of nodes) await setLink(node, 'up');
  await cleanCluster();
});

test("when the leader's node is cut off, the other takes over, and the returning token catches up", async () => {
  await hsm(['create', KEPT, '--from-literal=password=before', '--sync', `${APP_NAMESPACE}/kept`]);
  await store(DELETED, 'password', 'doomed');
  const lost = (await leader()).spec!.nodeName!;
  const survivor = nodes.find((node) => node !== lost)!;
  await expectMirrorsToAgree();
  const { metadata } = (await kube.get(secrets, { namespace: APP_NAMESPACE, name: 'kept' }))!;

  await setLink(lost, 'down');
  await eventually(async () => (await leader()).spec?.nodeName === survivor, PATIENCE);
  await store(KEPT, 'password', 'during');
  // The lost replica still counts as Ready for a while, so any one command may fail.
  await eventually(async () => {
    expect([0, NOT_FOUND]).toContain(
      (await hsm(['delete', DELETED, '--force'], { allowFailure: true })).code,
    );
  }, PATIENCE);
  await expectSecret('kept', 'password', 'during');

  await setLink(lost, 'up');
  await expectOpenTokens(2);
  await expectMirrorsToAgree();

  // With only the returned token left, everything must be on it.
  await kubectl(['label', 'node', survivor, `${TOKEN_NODE_LABEL}-`]);
  await expectOpenTokens(1);
  await eventually(
    async () => expect((await hsm(['get', KEPT, '--key=password', '--raw'])).stdout).toBe('during'),
    PATIENCE,
  );
  await eventually(async () =>
    expect((await hsm(['get', DELETED], { allowFailure: true })).code).toBe(NOT_FOUND),
  );
  expect(await kube.get(secrets, metadata)).toMatchObject({
    metadata: { uid: metadata.uid },
    data: { password: btoa('during') },
  });
});
