import * as z from 'zod';
import { DEFAULT_DEADLINE_MS } from './card/supervised-driver.ts';
import { DEFAULT_LOCK_FOLDER } from './card/token-lock.ts';

const environment = z.object({
  HSM_AGENT_PORT: z.coerce.number().int().min(0).max(65_535).default(9090),
  HSM_HEALTH_PORT: z.coerce.number().int().min(0).max(65_535).default(8093),
  HSM_BIND_ADDRESS: z.string().optional(),
  HSM_TLS_DIR: z.string().default('/etc/hsm/tls'),
  HSM_SYSFS_ROOT: z.string().default('/sys'),
  HSM_LOCK_DIR: z.string().default(DEFAULT_LOCK_FOLDER),
  HSM_CALL_DEADLINE_SECONDS: z.coerce
    .number()
    .positive()
    .max(3600)
    .default(DEFAULT_DEADLINE_MS / 1000),
  HSM_LOG_LEVEL: z.enum(['error', 'warn', 'info', 'debug']).default('info'),
  NODE_NAME: z.string().optional(),
});

export type Config = ReturnType<typeof readConfig>;

export function readConfig(variables: NodeJS.ProcessEnv) {
  const parsed = environment.safeParse(variables);
  if (!parsed.success) throw new Error(`Bad settings:\n${z.prettifyError(parsed.error)}`);
  const env = parsed.data;
  return {
    grpcPort: env.HSM_AGENT_PORT,
    healthPort: env.HSM_HEALTH_PORT,
    /** Unset for every interface. */
    bindAddress: env.HSM_BIND_ADDRESS,
    tlsFolder: env.HSM_TLS_DIR,
    sysfsRoot: env.HSM_SYSFS_ROOT,
    lockFolder: env.HSM_LOCK_DIR,
    deadlineMs: env.HSM_CALL_DEADLINE_SECONDS * 1000,
    logLevel: env.HSM_LOG_LEVEL,
    nodeName: env.NODE_NAME,
  };
}
