import { writeFile } from 'node:fs/promises';
import { setFlagsFromString } from 'node:v8';
import { serveHealth } from '@hsm/runtime/health';
import { createLog } from '@hsm/runtime/log';
import { runService } from '@hsm/runtime/service';
import { readConfig, type Config } from './config.ts';
import { serveAgent } from './grpc/serve-agent.ts';
import { TokenSet } from './tokens/token-set.ts';

// One burst of work would otherwise grow the young heap by tens of MiB, for good.
setFlagsFromString('--semi-space-growth-factor=1');

let config: Config;
try {
  config = readConfig(process.env);
} catch (error) {
  createLog('error').error('Cannot start', { error });
  process.exit(1);
}
const log = createLog(config.logLevel);

await runService(log, async (signal) => {
  // A crash must not put PINs or values in a core dump on the node's disk. Token processes inherit this.
  await writeFile('/proc/self/coredump_filter', '0').catch((error: unknown) => {
    log.warn('Core dumps may hold secrets on this system', { error });
  });
  const tokens = new TokenSet(config, log, signal);
  const server = await serveAgent(config, tokens, log);
  // A node with no token, or with no certificate yet, must not hold up a rollout.
  await serveHealth({ port: config.healthPort, host: config.bindAddress, isReady: () => !signal.aborted });
  log.info('Agent started', { node: config.nodeName, port: config.grpcPort });
  await tokens.run();
  server.forceShutdown();
});
