import { EventEmitter, once, setMaxListeners } from 'node:events';
import { isIPv6 } from 'node:net';
import { ChannelCredentials, connectivityState } from '@grpc/grpc-js';
import { AgentServiceDefinition, type AgentServiceClient, type WatchResponse } from '@hsm/protocol/agent';
import { agentFailure } from '@hsm/protocol/errors';
import { AGENT_IDENTITY } from '@hsm/protocol/identities';
import type { Summary } from '@hsm/protocol/secret';
import { backoffMs, pause } from '@hsm/runtime/pause';
import { createChannel, createClient, type Channel } from 'nice-grpc';
import type { Pki } from '../pki/pki.ts';

const CONNECT_TIMEOUT_MS = 5000;
const LASTING_FAILURES = 8;

const CHANNEL_OPTIONS = {
  'grpc.ssl_target_name_override': AGENT_IDENTITY,
  'grpc.default_authority': AGENT_IDENTITY,
  // A silent agent is noticed within the sum of these two, yet one that stalls for 3 s is kept.
  'grpc.keepalive_time_ms': 1000,
  'grpc.keepalive_timeout_ms': 3500,
  'grpc.max_receive_message_length': -1,
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.enable_channelz': 0,
  // A request that carries a PIN must never be sent twice.
  'grpc.enable_retries': 0,
};

type Rpc<Reply> = (client: AgentServiceClient, options: { signal: AbortSignal }) => Promise<Reply>;

/** The agent turned the call down before anything reached the token. */
export const wasDeclined = (error: unknown) =>
  ['absent', 'notReady', 'invalid'].includes(agentFailure(error).kind);

/** One connection to an agent, and all that it has reported on it. */
export class AgentSession {
  /** By serial. A whole new index is a new map; other changes are made in place. */
  readonly indexes = new Map<string, Map<string, Summary>>();
  readonly #client: AgentServiceClient;
  readonly #signal: AbortSignal;
  readonly #progress = new EventEmitter().setMaxListeners(0);
  report: Omit<WatchResponse, 'changes'> = { revision: '', tokens: [], faults: [], sequence: 0 };

  constructor(client: AgentServiceClient, signal: AbortSignal) {
    this.#client = client;
    this.#signal = signal;
  }

  call<Reply>(rpc: Rpc<Reply>): Promise<Reply> {
    return rpc(this.#client, { signal: this.#signal });
  }

  /** Resolves once `report` and `indexes` show the call's effect, or the session has ended. */
  async change<Reply extends { sequence: number }>(rpc: Rpc<Reply>): Promise<Reply> {
    const reply = await this.call(rpc);
    while (this.report.sequence < reply.sequence && !this.#signal.aborted) {
      await once(this.#progress, 'report', { signal: this.#signal }).catch(() => {});
    }
    return reply;
  }

  apply({ changes, ...report }: WatchResponse): void {
    this.report = report;
    for (const { serial, complete, updated, removed } of changes) {
      if (complete) this.indexes.set(serial, new Map());
      const index = this.indexes.get(serial);
      for (const summary of updated) index?.set(summary.path, summary);
      for (const path of removed) index?.delete(path);
    }
    for (const serial of this.indexes.keys()) {
      if (!report.tokens.some((token) => token.serial === serial)) this.indexes.delete(serial);
    }
    this.#progress.emit('report');
  }
}

export interface AgentAddress {
  readonly ip: string;
  readonly port: number;
}

/** Keeps a session open with one agent. */
export class AgentLink {
  readonly #address: AgentAddress;
  readonly #pki: Pki;
  readonly #onChange: (changes: WatchResponse['changes']) => void;
  #connection: { readonly authority: string; end(): void } | undefined;
  /** Set from the agent's first report until the connection ends. */
  session: AgentSession | undefined;
  /** Why there is no session. Unset during the first attempt. */
  failure: string | undefined;

  constructor(address: AgentAddress, pki: Pki, onChange: (changes: WatchResponse['changes']) => void) {
    this.#address = address;
    this.#pki = pki;
    this.#onChange = onChange;
  }

  async run(signal: AbortSignal): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      const failure = await this.#watch(signal).then(
        () => 'the agent ended the stream',
        (error: unknown) => agentFailure(error).message,
      );
      failures = this.session ? 1 : failures + 1;
      this.session = undefined;
      // Causes vary from try to try and would keep status changing, so only the first and a lasting one count.
      if ((failures === 1 || failures === LASTING_FAILURES) && !signal.aborted) {
        this.failure = failure;
        this.#onChange([]);
      }
      await pause(backoffMs(failures, 50, 1000), signal);
    }
  }

  /** Certificates are checked only on connecting, so a connection must not outlive its authority. */
  checkAuthority(): void {
    if (this.#connection?.authority !== this.#pki.identity().ca) this.#connection?.end();
  }

  async #watch(stop: AbortSignal): Promise<void> {
    const channel = this.#openChannel();
    const ended = new AbortController();
    const end = () => ended.abort();
    const { signal } = ended;
    this.#connection = { authority: this.#pki.identity().ca, end };
    setMaxListeners(0, signal);
    stop.addEventListener('abort', end);
    // Keepalives start only once connected, and a partitioned node never refuses.
    const connecting = setTimeout(() => {
      if (channel.getConnectivityState(false) !== connectivityState.READY) end();
    }, CONNECT_TIMEOUT_MS);
    try {
      const client: AgentServiceClient = createClient(AgentServiceDefinition, channel);
      const session = new AgentSession(client, signal);
      for await (const report of client.watch({ digestKey: this.#pki.checksumKey }, { signal })) {
        session.apply(report);
        this.session = session;
        this.failure = undefined;
        this.#onChange(report.changes);
      }
    } finally {
      clearTimeout(connecting);
      stop.removeEventListener('abort', end);
      end();
      channel.close();
    }
  }

  /** Each attempt gets a new channel, with the certificate of the moment. */
  #openChannel(): Channel {
    const { ip, port } = this.#address;
    const { ca, key, cert } = this.#pki.identity();
    const credentials = ChannelCredentials.createSsl(Buffer.from(ca), Buffer.from(key), Buffer.from(cert));
    return createChannel(`${isIPv6(ip) ? `[${ip}]` : ip}:${port}`, credentials, CHANNEL_OPTIONS);
  }
}
