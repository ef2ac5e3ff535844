import { randomBytes } from 'node:crypto';
import { TOKEN_AUDIENCE } from '@hsm/api/rest/rights';
import type { Kind } from '@hsm/runtime/kube/kind';
import { RELEASE } from '@hsm/testkit/chart';
import { eventually } from '@hsm/testkit/eventually';
import { restClient } from '@hsm/testkit/sandbox/rest-client';
import type { Sandbox } from '@hsm/testkit/sandbox/sandbox';

type Host = Pick<Sandbox, 'kube' | 'namespace' | 'operators' | 'serviceAccountToken' | 'token'>;

interface Grant {
  /** One of the shipped ClusterRoles, or verbs by resource. */
  role?: 'viewer' | 'editor' | 'admin' | Record<string, string[]>;
  /** Where the role is bound. By default, in the whole cluster. */
  namespace?: string;
}

const RBAC = 'rbac.authorization.k8s.io';
const rbac = (kind: string): Kind<Record<string, unknown>> => ({
  apiVersion: `${RBAC}/v1`,
  kind,
  plural: `${kind.toLowerCase()}s`,
});

const accessReviews: Kind<{ spec: object; status: { allowed: boolean } }> = {
  apiVersion: 'authorization.k8s.io/v1',
  kind: 'SubjectAccessReview',
  plural: 'subjectaccessreviews',
};

/** A new ServiceAccount with a role, and ways to call the first replica's REST API as it. */
export async function createUser(sandbox: Host, { role, namespace }: Grant = {}) {
  const { kube } = sandbox;
  const name = `${typeof role === 'string' ? role : 'user'}-${randomBytes(2).toString('hex')}`;
  const home = namespace ?? sandbox.namespace;
  const token = await sandbox.serviceAccountToken(home, name, TOKEN_AUDIENCE);
  const binding = rbac(namespace ? 'RoleBinding' : 'ClusterRoleBinding');
  const username = `system:serviceaccount:${home}:${name}`;

  if (typeof role === 'object') {
    const rules = Object.entries(role).map(([resource, verbs]) => ({
      apiGroups: ['hsm.j5t.io'],
      resources: [resource],
      verbs,
    }));
    await kube.create(rbac('ClusterRole'), { metadata: { name }, rules });
  }
  if (role) {
    await kube.create(binding, {
      metadata: { name, namespace },
      roleRef: {
        apiGroup: RBAC,
        kind: 'ClusterRole',
        name: typeof role === 'string' ? `${RELEASE}-${role}` : name,
      },
      subjects: [{ kind: 'ServiceAccount', name, namespace: home }],
    });
    // The API server learns of a binding a moment later, and the operator would remember a refusal.
    const [resource, [verb]] = (typeof role === 'object' && Object.entries(role)[0]) || [
      'storedsecrets',
      ['list'],
    ];
    const spec = { user: username, resourceAttributes: { group: 'hsm.j5t.io', resource, verb, namespace } };
    await eventually(async () => {
      const review = await kube.create(accessReviews, { metadata: {}, spec });
      return review.status.allowed;
    });
  }

  const baseUrl = sandbox.operators[0]?.apiUrl ?? '';
  return {
    name,
    username,
    token,
    api: restClient(sandbox, { token }),
    /** Sends `body` as JSON, unless it is text or bytes already. */
    send: (method: string, route: string, body?: unknown) =>
      send(`${baseUrl}/api/v1${route}`, { method, body, authorization: `Bearer ${token}` }),
    unbind: () => kube.delete(binding, { name, namespace }),
  };
}

export async function send(
  url: string,
  request: { method?: string; body?: unknown; authorization?: string } = {},
) {
  const { method, body, authorization } = request;
  const verbatim = typeof body === 'string' || body instanceof Uint8Array;
  const response = await fetch(url, {
    method,
    headers: authorization ? { authorization } : {},
    body: verbatim ? body : JSON.stringify(body),
  });
  const text = await response.text();
  const json = JSON.parse(text) as { data?: unknown; error?: { code: string; message: string } };
  const { status, headers } = response;
  return { status, headers, text, json, data: json.data, code: json.error?.code };
}
