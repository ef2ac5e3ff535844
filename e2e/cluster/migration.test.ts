import { join } from 'node:path';
import { hsmPools } from '@hsm/api/resources/hsm-pool';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { type Kind, pathOf } from '@hsm/runtime/kube/kind';
import { secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { OPERATOR_NAME } from '@hsm/testkit/chart';
import { eventually } from '@hsm/testkit/eventually';
import { TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import {
  APP_NAMESPACE,
  cleanCluster,
  expectOpenTokens,
  expectReady,
  expectSecret,
  hsm,
  installChart,
  kube,
  kubectl,
  namespace,
  PATIENCE,
  prepareCluster,
  store,
} from './testing/cluster.ts';
import {
  agentImage,
  DEVICE,
  DEVICE_SPEC,
  operatorImage,
  SOFTHSM_MODULE,
  softTokenValues,
} from './testing/values.ts';

/** `created` has an owner, `found` only the predecessor's labels, and `lost` is no longer on the token. */
const NAMES = ['created', 'found', 'lost'];
const ref = (name: string) => ({ namespace: APP_NAMESPACE, name });

const writePlain = (name: string) =>
  `printf ${name}-value >/tmp/value; pkcs11-tool --module ${SOFTHSM_MODULE} --login --pin ${TOKEN_PIN} ` +
  `--write-object /tmp/value --type data --private --label ${name}/password`;
const agent = softTokenValues(['created', 'found'].map(writePlain).join('; '));
const upgrade = (fields = {}) =>
  installChart({
    image: operatorImage.values,
    agentImage: agentImage.values,
    agent,
    hsmdevice: { enabled: true, devices: [{ name: DEVICE, ...DEVICE_SPEC, ...fields }] },
  });

async function createAsPredecessor(
  kind: Kind<unknown>,
  object: { metadata: { namespace: string; name: string }; status: object },
) {
  const created = await kube.request<{ metadata: { uid: string } }>(
    'POST',
    pathOf(kind, { namespace: object.metadata.namespace }),
    {
      body: { apiVersion: kind.apiVersion, kind: kind.kind, ...object },
    },
  );
  await kube.patch(kind, object.metadata, { status: object.status }, { subresource: 'status' });
  return {
    apiVersion: kind.apiVersion,
    kind: kind.kind,
    name: object.metadata.name,
    uid: created.metadata.uid,
  };
}

const identities = async () =>
  (await kube.list(secrets, { namespace: APP_NAMESPACE })).map(({ metadata: { name, uid }, data }) => ({
    name,
    uid,
    data,
  }));
let before: Awaited<ReturnType<typeof identities>>;

beforeAll(async () => {
  const [node] = await prepareCluster();
  const device = { name: DEVICE, spec: { ...DEVICE_SPEC, pkcs11: { ...DEVICE_SPEC.pkcs11, slotId: 0 } } };
  await installChart(
    { image: operatorImage.reference, device },
    join(import.meta.dirname, 'testdata/predecessor'),
  );

  const pool = { metadata: { namespace, name: `${DEVICE}-pool` }, spec: { gracePeriod: '5m0s' } };
  const aggregatedDevices = [
    { devicePath: '/dev/bus/usb/001/002', nodeName: node, available: true, lastSeen: '2026-01-01T00:00:00Z' },
  ];
  await createAsPredecessor(hsmPools, { ...pool, status: { phase: 'Ready', aggregatedDevices } });
  for (const name of NAMES) {
    const resource = {
      metadata: { ...ref(name), finalizers: ['hsmsecret.hsm.j5t.io/finalizer'] },
      spec: {
        parentRef: { name: OPERATOR_NAME, namespace, group: 'apps', kind: 'Deployment' },
        autoSync: true,
        syncInterval: 30,
      },
      status: {
        syncStatus: 'InSync',
        hsmChecksum: `sha256:${'0'.repeat(64)}`,
        secretChecksum: `sha256:${'0'.repeat(64)}`,
      },
    };
    const owner = await createAsPredecessor(hsmSecrets, resource);
    await kube.create(secrets, {
      metadata: {
        ...ref(name),
        labels: { 'managed-by': 'hsm-secrets-operator', 'hsm-path': name },
        ownerReferences: name === 'found' ? [] : [{ ...owner, controller: true, blockOwnerDeletion: true }],
      },
      stringData: { password: `${name}-value` },
    });
  }
  before = await identities();
});
afterAll(cleanCluster);

const expectReason = (name: string, reason: string) =>
  eventually(
    async () => expect(readyCondition((await kube.get(hsmSecrets, ref(name)))!)).toMatchObject({ reason }),
    PATIENCE,
  );

test('after helm upgrade, Secrets wait untouched for a grant, which doctor spells out', async () => {
  await upgrade();
  await expectOpenTokens(2);

  for (const name of NAMES) await expectReason(name, 'AccessDenied');
  expect(await identities()).toEqual(before);
  expect((await hsm(['doctor'], { allowFailure: true })).stdout).toMatch(
    new RegExp(`spec.access[^]*${APP_NAMESPACE}`),
  );
});

test('with the grant, each is taken over as it is, and one whose source is gone is kept', async () => {
  await upgrade({ access: [{ paths: NAMES, namespaces: [APP_NAMESPACE] }] });

  await expectReady(ref('created'));
  await expectReady(ref('found'));
  await expectReason('lost', 'SecretNotFound');
  expect(await identities()).toEqual(before);

  await store('found', 'password', 'rotated');
  await expectSecret('found', 'password', 'rotated');
});

test("the predecessor's finalizer is released", async () => {
  await kubectl(['delete', 'hsmsecret', 'created', `--namespace=${APP_NAMESPACE}`, '--timeout=4m']);

  expect(await kube.get(hsmSecrets, ref('created'))).toBeUndefined();
  expect((await hsm(['get', 'created', '--key=password', '--raw'])).stdout).toBe('created-value');
});
