import { hsmDevices } from '@hsm/api/resources/hsm-device';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import type { KindDefinition } from '@hsm/api/resources/kind';
import * as z from 'zod';

const { boolean: flag, object, string: text } = z;
const DNS_LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const label = text()
  .max(63)
  .regex(new RegExp(`^${DNS_LABEL}$`));
const name = text()
  .max(253)
  .regex(new RegExp(`^${DNS_LABEL}(\\.${DNS_LABEL})*$`));
const optionalName = text()
  .max(253)
  .regex(new RegExp(`^(${DNS_LABEL}(\\.${DNS_LABEL})*)?$`));
const port = z.int().min(1024).max(65_535);
const count = z.int32().min(1);
const duration = text().regex(/^([0-9]+(\.[0-9]+)?[hms])+$/);
const strings = z.record(text(), text()).optional();

/** Passed to Kubernetes as it is, which checks it. */
const section = z.record(text(), z.unknown()).optional();
const sections = z.array(z.record(text(), z.unknown())).optional();
/** The predecessor's chart has this value, to no effect. The install notes say so. */
const ignored = z.unknown().optional();

const image = object({
  repository: text().min(1),
  tag: text(),
  pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']),
});
const quantities = z.record(
  text(),
  z.union([text().regex(/^[0-9.]+([numkMGT]|[KMGT]i|e[0-9]+)?$/), z.number()]),
);
const resources = object({ requests: quantities, limits: quantities }).partial().optional();
const placement = {
  podAnnotations: strings,
  podLabels: strings,
  nodeSelector: strings,
  tolerations: sections,
  affinity: section,
};
const monitor = object({ enabled: flag(), namespace: optionalName, labels: strings });

const entriesOf = ({ spec }: KindDefinition) =>
  z.array(object({ name, namespace: label.optional(), ...(spec as z.ZodObject).shape }));

const values = object({
  image,
  agentImage: image,
  imagePullSecrets: z.array(object({ name })).optional(),
  nameOverride: optionalName,
  fullnameOverride: optionalName,
  hsmdevice: object({ enabled: flag(), devices: entriesOf(hsmDevices) }),
  hsmsecret: object({ enabled: flag(), secrets: entriesOf(hsmSecrets) }),
  deviceNamespaces: z.array(label),
  controllerManager: object({
    replicas: z.int32().min(0),
    concurrency: count,
    resources,
    podSecurityContext: section,
    securityContext: section,
    priorityClassName: optionalName,
  }),
  ...placement,
  agent: object({
    ...placement,
    priorityClassName: optionalName,
    resources,
    extraEnv: sections,
    extraVolumes: sections,
    extraVolumeMounts: sections,
    initContainers: sections,
    pcscd: object({
      enabled: flag(),
      deviceResource: text().regex(/^([-.a-z0-9]+\/[-._a-zA-Z0-9]+)?$/),
      deviceCount: count,
      resources,
    }),
  }),
  agentTls: object({
    // The link to the agents is never unencrypted.
    enabled: z.literal(true).optional(),
    caSecretName: optionalName,
    serverSecretName: optionalName,
    clientSecretName: optionalName,
    leafValidity: duration,
    renewBefore: duration,
    certManager: object({
      enabled: flag(),
      issuerRef: object({ name: optionalName, kind: text().min(1), group: text().optional() }),
    }),
  }),
  api: object({ enabled: flag(), port, tlsPort: port, metrics: ignored }),
  metrics: object({ enabled: flag(), serviceMonitor: monitor, prometheusRule: monitor, dashboard: monitor }),
  networkPolicy: object({ enabled: flag(), apiFrom: sections, metricsFrom: sections, agentEgress: sections }),
  podDisruptionBudget: object({ enabled: flag() }),
  crds: object({ install: flag(), keep: ignored }),
  serviceAccount: object({ create: flag(), name: optionalName, annotations: strings }),
  rbac: object({ create: flag() }),
  leaderElection: object({ enabled: flag() }),
  health: object({ port }),
  config: object({ verboseLogging: flag(), defaultSyncInterval: ignored, defaultSecretType: ignored }),
  discoveryImage: ignored,
  discovery: ignored,
  hsm: ignored,
  webhook: ignored,
  // Helm adds this to a chart that another depends on.
  global: section,
});

export const valuesSchema = z.toJSONSchema(values, {
  target: 'draft-7',
  io: 'input',
  override: ({ jsonSchema }) => {
    // A mistyped field is an error, at any depth.
    if (jsonSchema.properties) jsonSchema.additionalProperties = false;
    for (const key of ['description', 'x-kubernetes-validations', 'propertyNames']) delete jsonSchema[key];
  },
});
