import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  AgentServiceDefinition,
  TokenState,
  type DeepPartial,
  type DeviceSettings,
  type WatchResponse,
} from '@hsm/protocol/agent';
import { agentFailure } from '@hsm/protocol/errors';
import { AGENT_IDENTITY, OPERATOR_IDENTITY } from '@hsm/protocol/identities';
import type { Summary } from '@hsm/protocol/secret';
import { eventually } from '@hsm/testkit/eventually';
import { ManagedProcess } from '@hsm/testkit/managed-process';
import { LOOPBACK, Ports } from '@hsm/testkit/ports';
import { createToken, TOKEN_PIN, type SoftToken } from '@hsm/testkit/tokens/soft-token';
import { ChannelCredentials, createChannel, createClient } from 'nice-grpc';
import { makeCertificate, type Certificate } from './certificate.ts';

export const DIGEST_KEY = Buffer.alloc(32, 7);
export type Agent = Awaited<ReturnType<typeof startAgent>>;

export const put = (path: string, value: string | Buffer) => ({
  path,
  change: { $case: 'put' as const, value: { data: new Map([['key', Buffer.from(value)]]) } },
});

/** The kind of a call's failure. Unset if it succeeds. */
export const failureOf = (call: Promise<unknown>) =>
  call.then(
    () => undefined,
    (error: unknown) => agentFailure(error).kind,
  );

/** A real agent process with one SoftHSM token in reach, and a stand-in for the operator that watches it. */
export async function startAgent(env: NodeJS.ProcessEnv = {}) {
  const cleanUp = new AsyncDisposableStack();
  const folder = await mkdtemp(join(tmpdir(), 'hsm-agent-test-'));
  cleanUp.defer(() => rm(folder, { recursive: true }));
  const ports = cleanUp.adopt(new Ports(), (each) => each.release());
  const [port, healthPort] = [await ports.reserve(), await ports.reserve()];
  const token = await createToken(join(folder, 'token'));
  const sysfs = join(folder, 'sys');
  const http = (path: string) => fetch(`http://${LOOPBACK}:${healthPort}${path}`);

  /** Makes a new authority, and gives the agent a certificate from it. */
  async function installCertificates() {
    const authority = await makeCertificate(folder, 'authority');
    const { cert, key } = await makeCertificate(folder, AGENT_IDENTITY, authority);
    await mkdir(join(folder, 'tls'), { recursive: true });
    for (const [name, text] of Object.entries({
      'tls.crt': cert,
      'tls.key': key,
      'ca.crt': authority.cert,
    })) {
      await writeFile(join(folder, 'tls', name), text);
    }
    return authority;
  }

  function connect(ca: Certificate, identity?: Certificate) {
    const channel = createChannel(
      `${LOOPBACK}:${port}`,
      ChannelCredentials.createSsl(ca.cert, identity?.key, identity?.cert),
      {
        'grpc.ssl_target_name_override': AGENT_IDENTITY,
        'grpc.max_receive_message_length': -1,
        'grpc.max_reconnect_backoff_ms': 500,
        'grpc.enable_http_proxy': 0,
      },
    );
    cleanUp.defer(() => channel.close());
    return createClient(AgentServiceDefinition, channel);
  }

  const authority = await installCertificates();
  const process = new ManagedProcess({
    command: globalThis.process.execPath,
    args: [join(import.meta.dirname, '../main.ts')],
    env: {
      ...token.env,
      HSM_AGENT_PORT: `${port}`,
      HSM_HEALTH_PORT: `${healthPort}`,
      HSM_BIND_ADDRESS: LOOPBACK,
      HSM_TLS_DIR: join(folder, 'tls'),
      HSM_SYSFS_ROOT: sysfs,
      // Keeps OpenSC away from the machine's own pcscd and cards.
      PCSCLITE_CSOCK_NAME: join(folder, 'no-pcscd'),
      TMPDIR: folder,
      ...env,
    },
    logFile: join(folder, 'agent.log'),
    probe: async () => (await http('/readyz')).ok,
  });
  cleanUp.adopt(process, (each) => each.stop().then(() => {}));
  await process.start();
  const client = connect(authority, await makeCertificate(folder, OPERATOR_IDENTITY, authority));
  await eventually(() => client.configure({}));

  const reports: WatchResponse[] = [];
  const indexes = new Map<string, Map<string, Summary>>();
  void (async () => {
    for await (const report of client.watch({ digestKey: DIGEST_KEY })) {
      reports.push(report);
      for (const { serial, complete, updated, removed } of report.changes) {
        const index = new Map(complete ? [] : indexes.get(serial));
        for (const summary of updated) index.set(summary.path, summary);
        for (const path of removed) index.delete(path);
        indexes.set(serial, index);
      }
    }
    // The stream breaks when the agent stops.
  })().catch(() => {});

  const tokens = () => reports.at(-1)?.tokens ?? [];
  let revisions = 0;
  return {
    folder,
    sysfs,
    token,
    process,
    client,
    authority,
    reports,
    indexes,
    http,
    connect,
    installCertificates,
    tokens,
    stop: () => cleanUp.disposeAsync(),

    /** Sends the devices, and gives the first report that reflects them. */
    async configure(...devices: DeepPartial<DeviceSettings>[]) {
      const revision = `${++revisions}`;
      await client.configure({
        revision,
        devices: devices.map((device) => ({ name: 'system/device', rescanSeconds: 2, ...device })),
      });
      return eventually(() => reports.find((report) => report.revision === revision) ?? false);
    },

    children: async () =>
      (await readFile(`/proc/${process.pid}/task/${process.pid}/children`, 'utf8')).match(/\d+/g) ?? [],

    /** Selects nothing, and waits until the agent has let go of every token. */
    async release() {
      await this.configure();
      await eventually(async () => (await this.children()).length === 0);
    },

    /** Waits until a token, or the one with this serial, is in the state. */
    reaches: (state: TokenState, serial?: string) =>
      eventually(
        () =>
          tokens().find((each) => each.state === state && each.serial === (serial ?? each.serial)) ?? false,
      ),

    reported: (sequence: number) => eventually(() => (reports.at(-1)?.sequence ?? 0) >= sequence),

    /** Logs in, and waits for the report of it. */
    async login(serial: string, pin = TOKEN_PIN, terms = {}) {
      const { result, sequence } = await client.login({
        serial,
        pin,
        pinId: `id-${pin.length}${pin[0]}`,
        ...terms,
      });
      await this.reported(sequence);
      return result;
    },

    /** Selects the token alone, logs in, and gives its serial. */
    async open({ module }: SoftToken, settings: DeepPartial<DeviceSettings> = {}) {
      await this.configure({ libraryPath: module, ...settings });
      const { serial } = await this.reaches(TokenState.NEEDS_LOGIN);
      await this.login(serial);
      return serial;
    },
  };
}
