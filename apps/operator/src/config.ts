import { hostname } from 'node:os';
import * as z from 'zod';

const port = (fallback: number) => z.coerce.number().int().min(0).max(65_535).default(fallback);
const seconds = (fallback: number) => z.coerce.number().positive().default(fallback);
const DAY = 24 * 60 * 60;

const environment = z.object({
  OPERATOR_NAME: z.string().default('hsm-secrets-operator-controller-manager'),
  POD_NAMESPACE: z.string().default('hsm-secrets-operator-system'),
  POD_NAME: z.string().default(hostname()),
  HSM_FULLNAME: z.string().default('hsm-secrets-operator'),
  HSM_DEVICE_NAMESPACES: z.string().default(''),
  HSM_AGENT_SELECTOR: z
    .string()
    .default('app.kubernetes.io/name=hsm-secrets-operator,app.kubernetes.io/component=agent'),
  HSM_CONCURRENCY: z.coerce.number().int().positive().default(32),
  HSM_LEADER_ELECTION: z.stringbool().default(true),
  HSM_BIND_ADDRESS: z.string().optional(),
  HSM_HEALTH_PORT: port(8081),
  HSM_METRICS_PORT: port(8080),
  HSM_API_ENABLED: z.stringbool().default(true),
  HSM_API_PORT: port(8090),
  HSM_API_TLS_PORT: port(8443),
  HSM_TLS_ISSUER: z.enum(['operator', 'external']).default('operator'),
  HSM_TLS_CA_SECRET: z.string().optional(),
  HSM_TLS_SERVER_SECRET: z.string().optional(),
  HSM_TLS_CLIENT_SECRET: z.string().optional(),
  HSM_TLS_VALIDITY_SECONDS: seconds(30 * DAY),
  HSM_TLS_RENEW_BEFORE_SECONDS: seconds(10 * DAY),
  HSM_LOG_LEVEL: z.enum(['error', 'warn', 'info', 'debug']).default('info'),
});

export type Config = ReturnType<typeof readConfig>;

export function readConfig(variables: NodeJS.ProcessEnv) {
  const parsed = environment.safeParse(variables);
  if (!parsed.success) throw new Error(`Bad settings:\n${z.prettifyError(parsed.error)}`);
  const env = parsed.data;
  if (env.HSM_TLS_RENEW_BEFORE_SECONDS >= env.HSM_TLS_VALIDITY_SECONDS) {
    throw new Error('Bad settings: HSM_TLS_RENEW_BEFORE_SECONDS must be less than HSM_TLS_VALIDITY_SECONDS');
  }
  return {
    /** What an HSMSecret's `parentRef.name` must be. */
    name: env.OPERATOR_NAME,
    namespace: env.POD_NAMESPACE,
    podName: env.POD_NAME,
    /** The prefix of the chart's resource names. */
    fullname: env.HSM_FULLNAME,
    /** Where HSMDevices are honoured, the operator's own namespace first. */
    deviceNamespaces: [
      ...new Set([env.POD_NAMESPACE, ...env.HSM_DEVICE_NAMESPACES.split(',').filter(Boolean)]),
    ],
    agentSelector: env.HSM_AGENT_SELECTOR,
    concurrency: env.HSM_CONCURRENCY,
    leaderElection: env.HSM_LEADER_ELECTION,
    /** Unset for every interface. */
    bindAddress: env.HSM_BIND_ADDRESS,
    healthPort: env.HSM_HEALTH_PORT,
    metricsPort: env.HSM_METRICS_PORT,
    api: { enabled: env.HSM_API_ENABLED, port: env.HSM_API_PORT, tlsPort: env.HSM_API_TLS_PORT },
    tls: {
      issuer: env.HSM_TLS_ISSUER,
      caSecret: env.HSM_TLS_CA_SECRET ?? `${env.HSM_FULLNAME}-ca`,
      serverSecret: env.HSM_TLS_SERVER_SECRET ?? `${env.HSM_FULLNAME}-agent-tls`,
      clientSecret: env.HSM_TLS_CLIENT_SECRET ?? `${env.HSM_FULLNAME}-operator-tls`,
      validityMs: env.HSM_TLS_VALIDITY_SECONDS * 1000,
      renewBeforeMs: env.HSM_TLS_RENEW_BEFORE_SECONDS * 1000,
    },
    logLevel: env.HSM_LOG_LEVEL,
  };
}
