import { X509Certificate } from 'node:crypto';
import { secrets } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { expect, test } from '@jest/globals';
import { expectInStep, sandbox, startWithSecret } from './testing/synced-secret.ts';

startWithSecret({ operatorEnv: { HSM_TLS_VALIDITY_SECONDS: '12', HSM_TLS_RENEW_BEFORE_SECONDS: '9' } });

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
