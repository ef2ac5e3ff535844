import { X509Certificate } from 'node:crypto';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { leases, secrets } from '@hsm/runtime/kube/kinds';
import { readyCondition } from '@hsm/runtime/status';
import { eventually } from '@hsm/testkit/eventually';
import { startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';

let sandbox;
let rotations = 0;
let secretUid;
const ref = { namespace: 'default', name: 'db' };

async function start(options) {
  sandbox = await startSandbox(options);
  await sandbox.kube.create(hsmSecrets, {
    metadata: ref,
    spec: { parentRef: sandbox.parentRef, path: 'default/db', syncInterval: 2 },
  });
  await expectSecretToHold(await rotate());
  secretUid = (await sandbox.kube.get(secrets, ref)).metadata.uid;
}

async function rotate() {
  const password = `password-${++rotations}`;
  await sandbox.nodes[0].token.writePlain({ 'default/db': { data: { password } } });
  return password;
}

async function expectSecretToHold(password) {
  await eventually(async () => {
    const secret = await sandbox.kube.get(secrets, ref);
    expect(secret.data).toEqual({ password: btoa(password) });
    expect(readyCondition(await sandbox.kube.get(hsmSecrets, ref)).status).toBe('True');
  });
}

/** The Secret follows the token, and is still the one that was first made. */
async function expectInStep() {
  await expectSecretToHold(await rotate());
  expect((await sandbox.kube.get(secrets, ref)).metadata.uid).toBe(secretUid);
}

/** Starts any operator that has exited, as a kubelet would. One that loses its Lease exits. */
async function whileRestartingOperators(work) {
  const restart = () => Promise.allSettled(sandbox.operators.map(({ process }) => process.start()));
  let isDone = false;
  const restarting = eventually(async () => (await restart()) && isDone, { timeoutMs: 170_000 });
  await work().finally(() => (isDone = true));
  await restarting;
}

describe('with two replicas', () => {
  beforeAll(() => start({ replicas: 2, breakableLinks: true }));
  afterAll(() => sandbox?.stop());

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
    for (const { link } of sandbox.operators) link.drop();
    await sandbox.kube.patch(secrets, ref, { data: { password: btoa('edited') } });
    await expectSecretToHold(`password-${rotations}`);
  });

  test('watches resume after the API server is killed and restarted', async () => {
    await sandbox.apiServer.kill();
    const password = await rotate();
    await sandbox.apiServer.start();
    await whileRestartingOperators(async () => {
      await expectSecretToHold(password);
      await sandbox.kube.patch(secrets, ref, { data: { password: btoa('edited') } });
      await expectSecretToHold(password);
      await expectInStep();
    });
  });
});

describe('with certificates that last 20 seconds', () => {
  beforeAll(() =>
    start({ operatorEnv: { HSM_TLS_VALIDITY_SECONDS: '20', HSM_TLS_RENEW_BEFORE_SECONDS: '15' } }),
  );
  afterAll(() => sandbox?.stop());

  const certificate = async (name) => {
    const secret = await sandbox.kube.get(secrets, {
      namespace: sandbox.namespace,
      name: `hsm-secrets-operator-${name}`,
    });
    return new X509Certificate(atob(secret.data['tls.crt']));
  };

  test('each side accepts a new connection after its first certificate has expired, with no restart', async () => {
    const first = await Promise.all([certificate('agent-tls'), certificate('operator-tls')]);
    await eventually(() => first.every(({ validToDate }) => validToDate.getTime() + 1000 < Date.now()));
    const [{ process: operator }] = sandbox.operators;
    const [{ agent }] = sandbox.nodes;
    const operatorPid = operator.pid;
    await agent.restart();
    await expectInStep();
    expect(operator.pid).toBe(operatorPid);

    const agentPid = agent.pid;
    const { validToDate } = await certificate('agent-tls');
    await eventually(() => validToDate.getTime() + 1000 < Date.now());
    await operator.restart();
    await expectInStep();
    expect(agent.pid).toBe(agentPid);
  });

  test('a deleted authority is replaced, with both certificates', async () => {
    const old = await certificate('ca');
    await sandbox.kube.delete(secrets, { namespace: sandbox.namespace, name: 'hsm-secrets-operator-ca' });
    await eventually(async () => {
      const authority = await certificate('ca');
      expect(authority.fingerprint256).not.toBe(old.fingerprint256);
      for (const name of ['agent-tls', 'operator-tls'])
        expect((await certificate(name)).verify(authority.publicKey)).toBe(true);
    });
    await expectInStep();
  });
});
