import { once } from 'node:events';
import { get as tlsGet } from 'node:https';
import { configMaps, secrets } from '@hsm/runtime/kube/kinds';
import { RELEASE } from '@hsm/testkit/chart';
import { eventually } from '@hsm/testkit/eventually';
import { expect, test } from '@jest/globals';
import { admin, sandbox, signInAsAdmin, tokensAvailable } from './testing/admin.ts';

signInAsAdmin({ replicas: 2 });

test("TLS is served under the Service's name with the published CA, and follows a renewal", async () => {
  const { kube, namespace } = sandbox;
  const { data } = await kube.get(configMaps, { namespace, name: `${RELEASE}-ca` });
  async function servedCertificate() {
    const request = tlsGet(`https://127.0.0.1:${sandbox.operators[1].apiTlsPort}/api/v1/hsm/secrets`, {
      agent: false,
      ca: data['ca.crt'],
      servername: `${RELEASE}-api.${namespace}.svc`,
      headers: { authorization: `Bearer ${admin.token}`, origin: 'https://elsewhere.example' },
    });
    const [response] = await once(request, 'response');
    const { serialNumber } = response.socket.getPeerCertificate();
    response.resume();
    expect(response.statusCode).toBe(200);
    expect(response.headers['cache-control']).toBe('no-store');
    expect(response.headers).not.toHaveProperty('access-control-allow-origin');
    return serialNumber;
  }
  const first = await servedCertificate();
  await kube.delete(secrets, { namespace, name: `${RELEASE}-operator-tls` });
  await eventually(async () => expect(await servedCertificate()).not.toBe(first));
  await tokensAvailable(1);
});
