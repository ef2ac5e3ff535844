import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { leases, secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { expect, test } from '@jest/globals';
import {
  expectInStep,
  expectSecretToHold,
  ref,
  rotate,
  sandbox,
  startWithSecret,
} from './testing/synced-secret.ts';

startWithSecret({ replicas: 2, breakableLinks: true });

test('a leader that is stopped releases the Lease, and the other takes over', async () => {
  const leader = await sandbox.leader();
  expect(await leader.process.stop()).toEqual({ code: 0, signal: null });
  const [lease] = await sandbox.kube.list(leases, { namespace: sandbox.namespace });
  expect(lease.spec.holderIdentity).not.toBe(leader.podName);
  await expectInStep();
  await leader.process.start();
});

test('a leader that is cut off from the API server exits, and the other takes over', async () => {
  const leader = await sandbox.leader();
  leader.link.silence();
  expect(await leader.process.exited()).toEqual({ code: 1, signal: null });
  await expectInStep();
  leader.link.drop();
  await leader.process.start();
});

test('a change made while every operator is dead arrives when one returns', async () => {
  await Promise.all(sandbox.operators.map(({ process }) => process.kill()));
  const password = await rotate();
  await Promise.all(sandbox.operators.map(({ process }) => process.start()));
  await expectSecretToHold(password);
});

test('a killed agent leaves the Secret in place, and its return is noticed', async () => {
  const before = await sandbox.kube.get(secrets, ref);
  await sandbox.nodes[0].agent.kill();
  await eventually(async () =>
    expect(readyCondition(await sandbox.kube.get(hsmSecrets, ref)).reason).toBe('DeviceUnavailable'),
  );
  expect(await sandbox.kube.get(secrets, ref)).toEqual(before);
  await sandbox.nodes[0].agent.start();
  await expectInStep();
});

test('watches resume after dropped connections', async () => {
  const password = await rotate();
  await expectSecretToHold(password);
  for (const { link } of sandbox.operators) link.drop();
  await sandbox.kube.patch(secrets, ref, { data: { password: btoa('edited') } });
  await expectSecretToHold(password);
});

test('watches resume after the API server is killed and restarted', async () => {
  // A leader exits if the API server is away for long.
  for (const { process } of sandbox.operators) process.keepRunning();
  await sandbox.apiServer.kill();
  const password = await rotate();
  await sandbox.apiServer.start();
  await expectSecretToHold(password);
  await sandbox.kube.patch(secrets, ref, { data: { password: btoa('edited') } });
  await expectSecretToHold(password);
  await expectInStep();
});
