import { randomBytes } from 'node:crypto';
import { EventEmitter, on } from 'node:events';
import { ServerCredentials } from '@grpc/grpc-js';
import { afterEach, expect, test } from '@jest/globals';
import { AgentServiceDefinition } from '@hsm/protocol/agent';
import { AGENT_IDENTITY, OPERATOR_IDENTITY } from '@hsm/protocol/identities';
import { eventually } from '@hsm/testkit/eventually';
import { createServer } from 'nice-grpc';
import { issueAuthority, issueLeaf } from '../pki/certificates.ts';
import { AgentLink } from './agent-link.ts';

const HOUR = 60 * 60_000;
const authority = await issueAuthority();
const issueOperator = () =>
  issueLeaf(authority, { names: [OPERATOR_IDENTITY], usages: ['clientAuth'] }, HOUR);

let stop: () => void;
afterEach(() => stop());

/** A link to a scripted agent whose certificate has this name and issuer. */
async function linkTo(name = AGENT_IDENTITY, issuer = authority) {
  const { cert, key } = await issueLeaf(issuer, { names: [name], usages: ['serverAuth'] }, HOUR);
  const reports = new EventEmitter();
  const calls: string[] = [];
  const { watch, write } = AgentServiceDefinition.methods;
  const server = createServer();
  server.add(
    { ...AgentServiceDefinition, methods: { watch, write } },
    {
      async *watch(_request, { signal }) {
        calls.push('watch');
        const later = on(reports, 'report', { signal });
        yield { sequence: 1 };
        for await (const [report] of later) yield report;
      },
      async write() {
        calls.push('write');
        return { sequence: 3 };
      },
    },
  );
  const pair = { cert_chain: Buffer.from(cert), private_key: Buffer.from(key) };
  const port = await server.listen(
    '127.0.0.1:0',
    ServerCredentials.createSsl(Buffer.from(authority.cert), [pair], true),
  );
  const identity = { ...(await issueOperator()), ca: authority.cert };
  const pki = { checksumKey: randomBytes(32), identity: () => ({ ...identity }), onChange() {} };
  const link = new AgentLink({ ip: '127.0.0.1', port }, pki, () => {});
  const running = new AbortController();
  void link.run(running.signal);
  stop = () => {
    running.abort();
    server.forceShutdown();
  };
  return { link, identity, calls, server, report: (report: object) => reports.emit('report', report) };
}

test.each([
  ["another name, even the operator's own", async () => linkTo(OPERATOR_IDENTITY)],
  ['another issuer', async () => linkTo(AGENT_IDENTITY, await issueAuthority())],
])('a server whose certificate has %s is sent nothing', async (_name, start) => {
  const { link, calls } = await start();
  await eventually(() => link.failure !== undefined);
  expect(link.session).toBeUndefined();
  expect(calls).toEqual([]);
});

test('a write resolves only once the index shows it', async () => {
  const { link, calls, report } = await linkTo();
  const session = await eventually(() => link.session ?? false);
  const seen = session
    .change((agent, options) => agent.write({}, options))
    .then(() => session.indexes.get('A')?.has('db'));
  const tokens = [{ serial: 'A' }];
  await eventually(() => calls.includes('write'));
  report({ sequence: 2, tokens, changes: [{ serial: 'A', complete: true }] });
  await eventually(() => session.report.sequence === 2);
  report({ sequence: 3, tokens, changes: [{ serial: 'A', updated: [{ path: 'db' }] }] });
  expect(await seen).toBe(true);
});

test('a broken connection ends the session', async () => {
  const { link, server } = await linkTo();
  await eventually(() => link.session !== undefined);
  server.forceShutdown();
  await eventually(() => link.failure !== undefined);
  expect(link.session).toBeUndefined();
});

test('a session outlasts a renewed certificate, but not its authority', async () => {
  const { link, identity, calls } = await linkTo();
  const session = await eventually(() => link.session ?? false);
  const write = () => session.call((agent, options) => agent.write({}, options));
  Object.assign(identity, await issueOperator());
  link.checkAuthority();
  await write();

  identity.ca = (await issueAuthority()).cert;
  link.checkAuthority();
  await expect(write()).rejects.toThrow();
  await eventually(() => link.session === undefined);
  expect(calls).toEqual(['watch', 'write']);
});
