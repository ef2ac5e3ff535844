// The chart's hook Job: applies the CRDs that were built into the image, as the pod's ServiceAccount.
import { readdir, readFile } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { basename, join } from 'node:path';

const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port } = process.env;
const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
const token = await readFile('/var/run/secrets/kubernetes.io/serviceaccount/token', 'utf8');
const folder = join(import.meta.dirname, 'crds');

for (const file of await readdir(folder)) {
  const name = `${basename(file, '.yaml')}.hsm.j5t.io`;
  const path = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${name}`;
  const reply = await fetch(`${server}${path}?fieldManager=hsm-secrets-operator&force=true`, {
    method: 'PATCH',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/apply-patch+yaml' },
    body: await readFile(join(folder, file), 'utf8'),
  });
  const answer = await reply.text();
  if (!reply.ok) throw new Error(`Could not apply ${name}: ${answer}`);
  console.log(`Applied ${name}`);
}
