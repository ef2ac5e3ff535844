import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import { experimental, ServerInterceptingCall, type ServerInterceptor } from '@grpc/grpc-js';
import { MAX_REQUEST_BYTES } from '@hsm/api/limits';
import { AgentServiceDefinition } from '@hsm/protocol/agent';
import { agentError } from '@hsm/protocol/errors';
import { OPERATOR_IDENTITY } from '@hsm/protocol/identities';
import { describeError, type Log } from '@hsm/runtime/log';
import { createServer, ServerError, type Server, type ServerMiddleware } from 'nice-grpc';
import type { Config } from '../config.ts';
import type { TokenSet } from '../tokens/token-set.ts';
import { agentService } from './agent-service.ts';

const CERTIFICATE_REFRESH_MS = 2000;

/** Agents hold certificates from the same authority, so a valid one is not enough. */
const onlyTheOperator: ServerInterceptor = (_method, call) => {
  const names = call.getAuthContext().sslPeerCertificate?.subjectaltname?.split(', ');
  if (names?.includes(`DNS:${OPERATOR_IDENTITY}`)) return new ServerInterceptingCall(call);
  return new ServerInterceptingCall(call, {
    start: (next) =>
      next({
        onReceiveMetadata: () =>
          call.sendStatus(agentError('forbidden', 'Only the operator may call an agent')),
      }),
  });
};

function errorBoundary(log: Log): ServerMiddleware {
  return async function* (call, context) {
    try {
      return yield* call.next(call.request, context);
    } catch (error) {
      if (error instanceof ServerError || context.signal.aborted) throw error;
      log.warn('A call failed', { method: call.method.path, error });
      throw agentError('interrupted', describeError(error));
    }
  };
}

/** Serves over mutual TLS. Connections are dropped until the certificate files exist, and new files are picked up. */
export async function serveAgent(config: Config, tokens: TokenSet, log: Log): Promise<Server> {
  const certificates = new experimental.FileWatcherCertificateProvider({
    certificateFile: join(config.tlsFolder, 'tls.crt'),
    privateKeyFile: join(config.tlsFolder, 'tls.key'),
    caCertificateFile: join(config.tlsFolder, 'ca.crt'),
    refreshIntervalMs: CERTIFICATE_REFRESH_MS,
  });
  const server = createServer({
    interceptors: [onlyTheOperator],
    // The largest request, with room for its versions and framing.
    'grpc.max_receive_message_length': 2 * MAX_REQUEST_BYTES,
    // Frees the watch of an operator that vanished without closing it.
    'grpc.keepalive_time_ms': 30_000,
    'grpc.enable_channelz': 0,
  }).use(errorBoundary(log));
  server.add(AgentServiceDefinition, agentService(tokens));
  // A kernel without IPv6 refuses `::`.
  const host = config.bindAddress ?? (existsSync('/proc/net/if_inet6') ? '::' : '0.0.0.0');
  const address = `${isIPv6(host) ? `[${host}]` : host}:${config.grpcPort}`;
  const listen = () =>
    server.listen(
      address,
      experimental.createCertificateProviderServerCredentials(certificates, certificates, true),
    );
  await listen();

  // A peer is verified only when it connects, so replacing a leaked authority must end the open connections.
  let authority: Buffer | undefined;
  certificates.addCaCertificateListener((update) => {
    if (!update) return;
    const replaced = authority?.equals(update.caCertificate) === false;
    authority = update.caCertificate;
    if (!replaced) return;
    log.info('The certificate authority changed; clients must connect again');
    server.forceShutdown();
    // An agent that cannot listen is of no use, so a failure here is left to end the process.
    void listen();
  });
  return server;
}
