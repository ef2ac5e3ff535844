import * as z from 'zod';
import { ALPHANUMERIC, DEFAULT_GENERATED_LENGTH, MAX_GENERATED_LENGTH } from '../files/generate-value.ts';
import {
  device,
  keySelection,
  MAX_KEYS,
  objectName,
  OPT_IN,
  optionalObjectName,
  parentRef,
  path,
  secretKey,
  storedKey,
  suspend,
} from './delivery-fields.ts';
import { cel, GROUP } from './kind.ts';

/** Kubernetes turns a Secret of one of these types into a credential for the cluster itself. */
export const FORBIDDEN_SECRET_TYPES = [
  'kubernetes.io/service-account-token',
  'bootstrap.kubernetes.io/token',
];

const listMap = (...keys: string[]) => ({
  'x-kubernetes-list-type': 'map',
  'x-kubernetes-list-map-keys': keys,
});

const metadataMap = (maxValueLength: number, reserved: string, message: string) =>
  z
    .record(z.string(), z.string().max(maxValueLength))
    .meta({ maxProperties: 64, ...cel({ rule: `self.all(name, !(${reserved}))`, message }) })
    .optional();

const templateValue = z
  .object({
    name: secretKey.describe('The name by which templates use it. It hides a stored key of that name.'),
    value: z.string().max(65_536).optional().describe('The text itself. Never put a secret here.'),
    configMapKeyRef: z
      .object({
        name: objectName.describe("A ConfigMap in the resource's own namespace."),
        key: secretKey.describe('The key to read.'),
      })
      .optional()
      .describe('Takes the value from a ConfigMap, and follows it.'),
  })
  .meta(
    cel({
      rule: 'has(self.value) != has(self.configMapKeyRef)',
      message: 'set exactly one of value and configMapKeyRef',
    }),
  );

const publishedKey = z.object({
  name: objectName.describe(`The ConfigMap. One that exists already needs the annotation ${OPT_IN.merge}.`),
  key: secretKey.describe('The key to set in it.'),
  from: storedKey.optional().describe('The stored key to publish. Defaults to key.'),
});

const generatedKey = z.object({
  key: secretKey.describe('The stored key to make if it is missing.'),
  length: z
    .int()
    .min(1)
    .max(MAX_GENERATED_LENGTH)
    .default(DEFAULT_GENERATED_LENGTH)
    .describe('The number of characters.'),
  alphabet: z
    .string()
    .min(2)
    .max(256)
    .meta(cel({ rule: "self.replace(self.charAt(0), '') != ''", message: 'needs two different characters' }))
    .default(ALPHANUMERIC)
    .describe('The characters to choose from.'),
});

const restart = z
  .object({
    auto: z
      .boolean()
      .default(false)
      .describe('Restart every workload in the namespace that uses the Secret.'),
    workloads: z
      .array(
        z.object({
          kind: z.enum(['Deployment', 'StatefulSet', 'DaemonSet']).describe("The workload's kind."),
          name: objectName.describe("Its name, in the resource's own namespace."),
        }),
      )
      .min(1)
      .max(64)
      .meta(listMap('kind', 'name'))
      .optional()
      .describe('The workloads to restart.'),
  })
  .meta(cel({ rule: 'self.auto || has(self.workloads)', message: 'set auto to true, or list workloads' }));

export const hsmSecretSpec = z
  .object({
    parentRef: parentRef.optional(),
    path,
    device,
    secretName: optionalObjectName.describe("The Secret to write. Defaults to the resource's name."),
    secretType: z
      .string()
      .max(253)
      .meta(
        cel({
          rule: `!(self in ${JSON.stringify(FORBIDDEN_SECRET_TYPES)})`,
          message:
            'service-account and bootstrap tokens are credentials for the cluster, and are never written',
        }),
      )
      .default('Opaque')
      .describe("The Secret's type."),
    autoSync: z
      .boolean()
      .default(true)
      .describe(
        'Follow the token. If false, it is read only for a spec change, a reconcile annotation or a repair.',
      ),
    syncInterval: z
      .int32()
      .min(0)
      .default(30)
      .describe('Seconds within which a change made to the token by another program is noticed. 0 means 30.'),
    suspend,
    keys: keySelection(storedKey, secretKey)
      .optional()
      .describe('The stored keys to deliver. With neither keys nor template, all of them.'),
    template: z
      .record(z.string(), z.string().max(65_536))
      .meta({ minProperties: 1, maxProperties: MAX_KEYS })
      .optional()
      .describe(
        'Keys of the Secret made from text, where {{ key }} is a stored key or template value. Filters: base64, json, urlescape, trim.',
      ),
    templateValues: z
      .array(templateValue)
      .max(64)
      .meta(listMap('name'))
      .optional()
      .describe('Values for templates that are not secret, such as a host name.'),
    secretLabels: metadataMap(
      63,
      "name in ['managed-by', 'hsm-path']",
      'the operator sets managed-by and hsm-path itself',
    ).describe('Labels to set on the Secret.'),
    secretAnnotations: metadataMap(
      65_536,
      `name.startsWith('${GROUP}/') || name.startsWith('kubernetes.io/service-account.')`,
      `annotations under ${GROUP}/ and kubernetes.io/service-account. are reserved`,
    ).describe('Annotations to set on the Secret.'),
    immutable: z
      .boolean()
      .default(false)
      .describe('Makes the Secret immutable. It is deleted and created again when its data must change.'),
    configMaps: z
      .array(publishedKey)
      .max(32)
      .meta(listMap('name', 'key'))
      .optional()
      .describe('Stored keys that are not secret, such as ca.crt, to publish in ConfigMaps.'),
    creationPolicy: z
      .enum(['Owner', 'Adopt', 'Merge'])
      .default('Owner')
      .describe(
        `Owner creates the Secret. Adopt also takes over one annotated ${OPT_IN.adopt}. Merge sets only its own keys in one annotated ${OPT_IN.merge}.`,
      ),
    deletionPolicy: z
      .enum(['Delete', 'Retain'])
      .default('Delete')
      .describe('What becomes of the Secret when this resource is deleted. The stored secret always stays.'),
    sourceDeletionPolicy: z
      .enum(['Retain', 'Delete'])
      .default('Retain')
      .describe(
        'What becomes of the Secret when the stored secret, or every selected key, is confirmed gone.',
      ),
    generate: z
      .array(generatedKey)
      .max(32)
      .meta(listMap('key'))
      .optional()
      .describe('Keys to make at random, once, and store on the token. Needs a write grant.'),
    restart: restart.optional().describe("Workloads to roll out again when the Secret's data changes."),
  })
  .meta(
    cel(
      {
        rule: '!has(self.keys) || !has(self.template) || self.keys.all(k, !(k.?__as__.orValue(k.key) in self.template))',
        message: 'keys and template both set the same key of the Secret',
      },
      {
        rule: 'has(self.template) || !has(self.templateValues) || size(self.templateValues) == 0',
        message: 'templateValues needs a template',
      },
      {
        rule: "self.creationPolicy != 'Merge' || !self.immutable",
        message: 'creationPolicy Merge shares the Secret, so it cannot be immutable',
      },
      {
        rule: "self.creationPolicy != 'Merge' || self.secretType == 'Opaque'",
        message: "creationPolicy Merge keeps the Secret's own type, so leave secretType unset",
      },
      {
        rule: "self.sourceDeletionPolicy != 'Delete' || !has(self.generate) || size(self.generate) == 0",
        message: 'generate would make again what sourceDeletionPolicy Delete removes; use one of them',
      },
    ),
  );

export type HSMSecretSpec = z.output<typeof hsmSecretSpec>;
