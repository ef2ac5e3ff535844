import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { pods } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import {
  agentOn,
  cleanCluster,
  installChart,
  kube,
  kubectl,
  namespace,
  PATIENCE,
  prepareCluster,
} from './testing/cluster.ts';
import { expectPcscdToAnswer, metricsOf } from './testing/inside-pods.ts';
import { agentImage, operatorImage } from './testing/values.ts';

let node: string | undefined;
const POD = 'pcscd';
const shell = async (script: string) =>
  (await kubectl(['exec', POD, '--', 'sh', '-ec', script])).stdout.trim();
const starts = async () => (await kubectl(['logs', POD])).stdout.match(/(?<=^Starting pcscd; readers: ).*/gm);

beforeAll(async () => {
  [node] = await prepareCluster();
  const container = {
    name: 'pcscd',
    image: agentImage.reference,
    command: ['supervise-pcscd'],
    env: [{ name: 'HSM_SYSFS_ROOT', value: '/tmp/sys' }],
    securityContext: { runAsUser: 0, capabilities: { drop: ['ALL'] } },
    volumeMounts: [{ name: 'run', mountPath: '/run/pcscd' }],
  };
  const spec = { containers: [container], volumes: [{ name: 'run', emptyDir: {} }] };
  await eventually(() => kube.create(pods, { metadata: { namespace, name: POD }, spec }));
  await kubectl(['wait', `pod/${POD}`, '--for=condition=Ready', '--timeout=4m']);
});
afterAll(cleanCluster);

/** There is no USB here, so this builds what sysfs would show. */
const plug = (port: string, usbClass: string, address: number) =>
  shell(`mkdir -p /tmp/sys/bus/usb/devices; cd /tmp/sys/bus/usb/devices; mkdir -p ${port} ${port}:1.0
    echo ${address} >/tmp/devnum; mv /tmp/devnum ${port}/devnum; echo ${usbClass} >${port}:1.0/bInterfaceClass`);

test('pcscd looks again when a reader is plugged in, replugged or removed, and when it dies', async () => {
  const expected = ['none'];
  const expectStart = async (readers: string) => {
    expected.push(readers);
    await eventually(async () => expect(await starts()).toEqual(expected));
    await expectPcscdToAnswer(POD, 'pcscd');
  };
  const keyboard = '03';
  await plug('1-1', keyboard, 2);

  await plug('1-2', '0b', 3);
  await expectStart('1-2#3');
  await plug('1-2', '0b', 4);
  await expectStart('1-2#4');
  await shell('kill -s KILL $(tr -cd 0-9 </run/pcscd/pcscd.pid)');
  await expectStart('1-2#4');
  await shell('rm -r /tmp/sys/bus/usb/devices/1-2*');
  await expectStart('none');

  const { status } = (await kube.get(pods, { namespace, name: POD }))!;
  expect(status?.containerStatuses?.[0]?.restartCount).toBe(0);
});

test('libccid knows both Pico ids and the SmartCard-HSM', async () => {
  const plist = await shell('cat /usr/lib/pcsc/drivers/ifd-ccid.bundle/Contents/Info.plist');
  const [vendors = [], products = [], names] = ['ifdVendorID', 'ifdProductID', 'ifdFriendlyName'].map(
    (key) =>
      plist
        .split(`<key>${key}</key>`)[1]
        ?.split('</array>')[0]
        ?.match(/(?<=<string>)[^<]*/g) ?? [],
  );

  expect([products.length, names?.length]).toEqual([vendors.length, vendors.length]);
  expect(vendors.map((vendor, index) => `${vendor}:${products[index]}`)).toEqual(
    expect.arrayContaining(['0x20A0:0x4230', '0x2E8A:0x10FD', '0x04E6:0x5816']),
  );
});

test('it has hsm-token, and no compiler, package manager for Node or development dependency', async () => {
  await shell('hsm-token tokens --module /usr/lib/opensc-pkcs11.so');
  expect(await shell('for tool in cc g++ make python3 npm; do command -v $tool || true; done')).toBe('');
  expect(await shell('ls /app/node_modules')).toBe('pkcs11js');
});

test('with the default HSMDevice, a node without a token is healthy, and a Pico in sysfs sets OpenSC looking', async () => {
  await installChart({
    image: operatorImage.values,
    agentImage: agentImage.values,
    agent: { extraEnv: [{ name: 'HSM_SYSFS_ROOT', value: '/tmp/sys' }] },
    hsmdevice: { enabled: true },
  });
  const agent = await agentOn(node);
  await eventually(async () => {
    expect(readyCondition((await kube.get(hsmDevices, { namespace, name: 'hsm' }))!)?.reason).toBe('NoToken');
  }, PATIENCE);

  const script = `mkdir -p /tmp/new/bus/usb/devices; cd /tmp/new/bus/usb/devices; mkdir 1-2 1-2:1.0
    echo 0b >1-2:1.0/bInterfaceClass; cd 1-2
    echo 2e8a >idVendor; echo 10fd >idProduct; echo E66038B7 >serial; echo 1 >busnum; echo 4 >devnum
    mv /tmp/new /tmp/sys`;
  await kubectl(['exec', agent.metadata.name, '--', 'sh', '-ec', script]);

  // The module loads and is asked. With no real reader behind the entry, it has no token to show.
  await eventually(async () =>
    expect(await metricsOf(agent)).toMatch(/^hsm_token_calls_total{operation="listTokens",result="ok"}/m),
  );
});
