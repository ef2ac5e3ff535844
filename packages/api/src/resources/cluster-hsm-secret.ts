import * as z from 'zod';
import { objectName, retained, unclaimed } from './delivery-fields.ts';
import { duration } from './duration.ts';
import { hsmSecretSpec } from './hsm-secret-spec.ts';
import { cel, defineKind, type ClusterResource } from './kind.ts';
import { labelSelector } from './label-selector.ts';
import { readyColumns, statusFields } from './status.ts';

const spec = z
  .object({
    hsmSecretSpec: hsmSecretSpec.describe('The spec of each HSMSecret. It needs no rule in spec.access.'),
    hsmSecretName: objectName.optional().describe("The name of each HSMSecret. Defaults to this resource's."),
    namespaceSelector: labelSelector.describe('The namespaces to deliver to. {} matches all of them.'),
    refreshTime: duration
      .meta(cel({ rule: "duration(self) >= duration('1s')", message: 'must be at least 1s' }))
      .default('1h')
      .describe('How often to check again for safety, such as 10m. Changes are followed at once regardless.'),
  })
  .meta(
    cel({
      rule: 'has(self.hsmSecretSpec.parentRef)',
      message: 'hsmSecretSpec.parentRef is needed, to name the operator that handles this resource',
    }),
  );

const status = z
  .object({
    ...statusFields,
    provisionedNamespaces: z.array(z.string()).optional().describe('Where the HSMSecret is Ready.'),
    failedNamespaces: z
      .array(
        z.object({
          namespace: z.string().describe('The namespace.'),
          reason: z.string().describe('Why its HSMSecret is missing or not Ready.'),
        }),
      )
      .optional()
      .describe('Where it is not.'),
    retained,
  })
  .prefault({ conditions: [unclaimed], observedGeneration: -1 });

export type ClusterHSMSecret = ClusterResource<typeof spec, typeof status>;

export const clusterHsmSecrets = defineKind<ClusterHSMSecret>({
  kind: 'ClusterHSMSecret',
  plural: 'clusterhsmsecrets',
  namespaced: false,
  description: 'Keeps one HSMSecret in every namespace that a selector matches, and grants it its path.',
  spec,
  status,
  columns: readyColumns,
});
