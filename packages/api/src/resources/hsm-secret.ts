import * as z from 'zod';
import { retained, unclaimed } from './delivery-fields.ts';
import { hsmSecretSpec } from './hsm-secret-spec.ts';
import { defineKind, type NamespacedResource } from './kind.ts';
import { readyColumns, statusFields } from './status.ts';

const syncStatus = z.enum(['InSync', 'OutOfSync', 'Error', 'Pending']);
const time = z.string().meta({ format: 'date-time' });
const text = (description: string) => z.string().optional().describe(description);

const source = z
  .object({
    device: z.string().describe('The HSMDevice, as NAMESPACE/NAME.'),
    path: z.string().describe('The path on it.'),
    version: z.string().describe('The newest version seen. An older one is never delivered.'),
    tokenKey: text("The fingerprint of the serving token's key, which tells it from a replacement."),
    keys: z.array(z.string()).optional().describe('The stored keys delivered, if the spec selects some.'),
  })
  .describe('Where the Secret last came from.');

const tokenStatus = z.object({
  deviceName: z.string().describe("The token's serial."),
  status: syncStatus.optional().describe('Whether it holds the newest version.'),
  online: z.boolean().optional().describe('Whether it is answering.'),
  version: z.int().optional().describe('The version that it holds.'),
  checksum: text('Equal to hsmChecksum when it holds the newest version.'),
  lastSyncTime: time.optional().describe('When the version that it holds was written.'),
  lastError: text('How its copy differs.'),
});

const status = z
  .object({
    ...statusFields,
    syncStatus: syncStatus.optional().describe('A summary of the Ready condition.'),
    lastSyncTime: time.optional().describe('When the Secret was last brought in step. It does not tick.'),
    lastError: text("The Ready condition's message, while it is false."),
    hsmChecksum: text('A keyed checksum of the data last delivered from the token.'),
    secretChecksum: text("A keyed checksum of the Secret's data. Equal to hsmChecksum when InSync."),
    secretRef: z
      .object({
        apiVersion: text('v1.'),
        kind: text('Secret.'),
        name: text("The Secret's name."),
        namespace: text('Its namespace.'),
        uid: text('Its UID.'),
      })
      .optional()
      .describe('The Secret that this resource has written.'),
    configMaps: z.array(z.string()).optional().describe('The ConfigMaps that it has written to.'),
    source: source.optional(),
    primaryDevice: text('The serial of the token that last served the secret.'),
    syncConflict: z.boolean().optional().describe('Tokens were changed apart, and a person must choose.'),
    deviceSyncStatus: z.array(tokenStatus).optional().describe("Each approved token's copy."),
    deliveryChecksum: text('A keyed checksum of all that was read and written, to notice a change.'),
    retained,
    lastHandledReconcile: text('The value of the reconcile annotation when it was last acted on.'),
    restartPending: z
      .boolean()
      .optional()
      .describe('The data changed, and workloads are yet to be restarted.'),
  })
  // It has one author, and tracking who set each field would be a fifth of the API server's work on each write.
  .meta({ 'x-kubernetes-map-type': 'atomic' })
  .prefault({ syncStatus: 'Pending', conditions: [unclaimed], observedGeneration: -1 });

export type HSMSecret = NamespacedResource<typeof hsmSecretSpec, typeof status>;

export const hsmSecrets = defineKind<HSMSecret>({
  kind: 'HSMSecret',
  plural: 'hsmsecrets',
  shortNames: ['hsmsec'],
  namespaced: true,
  description: 'Keeps a Secret, and optionally some ConfigMap keys, in step with a secret on a token.',
  // The predecessor needs no spec. The default is spelt out, since the API server checks its rules against it as is.
  spec: hsmSecretSpec.meta({ default: hsmSecretSpec.parse({}) }),
  status,
  columns: [
    { name: 'Secret', type: 'string', jsonPath: '.status.secretRef.name' },
    { name: 'Status', type: 'string', jsonPath: '.status.syncStatus' },
    ...readyColumns,
    { name: 'Last Sync', type: 'date', jsonPath: '.status.lastSyncTime' },
  ],
});

/** The path on the token that a resource names. */
export function storedPathOf({ metadata, spec }: { metadata: { name: string }; spec: { path?: string } }) {
  return spec.path ?? metadata.name;
}

/** The Secret that a resource names. */
export function secretNameOf({
  metadata,
  spec,
}: {
  metadata: { name: string };
  spec: { secretName?: string };
}) {
  return spec.secretName || metadata.name;
}
