import type { Certificate } from './authority.ts';

export interface KubeconfigFields {
  server: string;
  ca: string;
  namespace?: string;
  credential: { token: string } | Certificate;
}

export function kubeconfig({ server, ca, namespace, credential }: KubeconfigFields): string {
  const name = 'sandbox';
  const user =
    'token' in credential
      ? { token: credential.token }
      : { 'client-certificate-data': btoa(credential.cert), 'client-key-data': btoa(credential.key) };
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    clusters: [{ name, cluster: { server, 'certificate-authority-data': btoa(ca) } }],
    users: [{ name, user }],
  });
}
