import { randomUUID } from 'node:crypto';
import { isKubeError } from '@hsm/runtime/kube/error';
import type { Kind } from '@hsm/runtime/kube/kind';
import { configMaps } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import type { Sandbox } from '@hsm/testkit/sandbox/sandbox';

const admissionKind = (kind: string, plural: string): Kind<{ spec: object }> => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind,
  plural,
});
const policies = admissionKind('ValidatingAdmissionPolicy', 'validatingadmissionpolicies');
const bindings = admissionKind('ValidatingAdmissionPolicyBinding', 'validatingadmissionpolicybindings');
const metadata = { name: 'write-barrier' };

/** Makes the API server refuse the writes to Secrets, ConfigMaps and Deployments that a CEL expression picks. `false` lifts it. */
export async function refuseWrites({ kube }: Pick<Sandbox, 'kube'>, expression: string): Promise<void> {
  const canary = randomUUID();
  const rule = {
    apiGroups: ['', 'apps'],
    apiVersions: ['v1'],
    operations: ['CREATE', 'UPDATE'],
    resources: ['secrets', 'configmaps', 'deployments'],
  };
  await kube.apply(policies, {
    metadata,
    spec: {
      failurePolicy: 'Ignore',
      matchConstraints: { resourceRules: [rule] },
      validations: [{ expression: `!(object.metadata.name == '${canary}' || (${expression}))` }],
    },
  });
  await kube.apply(bindings, { metadata, spec: { policyName: metadata.name, validationActions: ['Deny'] } });
  // A policy takes effect a moment after it is stored.
  await eventually(() =>
    kube.create(configMaps, { metadata: { namespace: 'default', name: canary } }, { dryRun: true }).then(
      () => false,
      (error: unknown) => isKubeError(error, 422),
    ),
  );
}
