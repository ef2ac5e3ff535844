import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Certificate } from '../control-plane/authority.ts';
import { LOOPBACK } from '../ports.ts';

const DATA = 0;
const ERROR = 1;

/**
 * Serves the kubelet's `/portForward/NAMESPACE/POD?port=N` WebSocket, to which the API server relays.
 * Resolves with a function that closes it.
 */
export async function servePortForward(
  port: number,
  certificate: Certificate,
  localPortOf: (pod: string, containerPort: number) => number | undefined,
): Promise<() => void> {
  // kubectl's own port-forward, exec and logs speak protocols that only a real kubelet has.
  const server = createServer(certificate, (_, response) =>
    response.writeHead(501).end('The sandbox has no real kubelet. Logs are in its logs folder.'),
  );
  const sockets = new WebSocketServer({
    server,
    verifyClient: ({ req }: { req: { url?: string } }) => /^\/portForward\/.*\?port=/.test(req.url ?? ''),
    handleProtocols: () => 'v4.channel.k8s.io',
  });
  sockets.on('connection', (socket, request) => {
    const url = new URL(request.url ?? '', `https://${LOOPBACK}`);
    const containerPort = Number(url.searchParams.get('port'));
    forward(socket, containerPort, localPortOf(url.pathname.split('/')[3] ?? '', containerPort));
  });
  await once(server.listen(port, LOOPBACK), 'listening');
  return () => {
    for (const socket of sockets.clients) socket.terminate();
    server.close().closeAllConnections();
  };
}

/** Each message starts with its channel's number, and each channel opens by naming the port. */
function forward(socket: WebSocket, containerPort: number, localPort: number | undefined): void {
  const send = (channel: number, bytes: Uint8Array) =>
    socket.send(Buffer.concat([Buffer.of(channel), bytes]));
  const fail = () => {
    send(ERROR, Buffer.from(`error forwarding port ${containerPort}: connection refused`));
    socket.close();
  };
  socket.on('error', () => socket.terminate());
  for (const channel of [DATA, ERROR]) send(channel, Buffer.of(containerPort & 0xff, containerPort >> 8));
  if (localPort === undefined) return fail();

  const pod = connect({ port: localPort, host: LOOPBACK, noDelay: true });
  pod.on('data', (bytes: Buffer) => send(DATA, bytes));
  pod.on('error', fail).on('close', () => socket.close());
  socket.on('message', (message: Buffer) => message[0] === DATA && pod.write(message.subarray(1)));
  socket.on('close', () => pod.destroy());
}
