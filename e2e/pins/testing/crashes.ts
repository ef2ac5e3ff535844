// Each test file loads its own copy of this module, and so has a sandbox of its own.
import { hash } from 'node:crypto';
import { eventually } from '@hsm/testkit/eventually';
import { readMetrics } from '@hsm/testkit/metrics';
import type { ModelCard } from '@hsm/testkit/tokens/card-model';
import { afterAll, beforeAll, expect } from '@jest/globals';
import { type CardSandbox, LEDGER, startCardSandbox } from '../../testing/card-sandbox.ts';
import { refuseWrites } from '../../testing/write-barrier.ts';

export const WRONG_PIN = 'wrong-9157';
export const CHECKSUM_KEY = 'hsm-secrets-operator-checksum-key';

export let sandbox: CardSandbox;

/** One sandbox for the file. It has no Lease, so that a killed operator's successor starts at once. */
export function startWithNodes(nodes: number): void {
  beforeAll(async () => {
    const operatorEnv = { HSM_LEADER_ELECTION: 'false', HSM_LOG_LEVEL: 'debug' };
    sandbox = await startCardSandbox({ nodes, operatorEnv });
  });
  afterAll(() => sandbox?.stop());
}

export const operator = () => sandbox.operators[0]!.process;
export const restartAgents = () => Promise.all(sandbox.nodes.map(({ agent }) => agent.restart()));
export const own = (name: string) => ({ namespace: sandbox.namespace, name });
export const wrongPins = (...cards: ModelCard[]) => cards.map((card) => card.counts().wrongPins);
export const ledgerHolds = (object: 'object' | 'oldObject', text: string) =>
  `object.metadata.name == '${LEDGER}' && ${object}.data['state.json'].contains('${text}')`;

/** Asks the operator itself, since the pool may still show what its predecessor wrote. */
export const expectLive = (card: ModelCard, state: string) =>
  eventually(async () => {
    const tokens = (await sandbox.api().devices()).devices[0]?.tokens;
    expect(tokens).toContainEqual(expect.objectContaining({ serial: card.serial, state }));
  });

/** Runs `begin`. Once the operator has run into the refused write and `isDue`, kills it and restarts the agents. */
export async function crashAt(refused: string, begin: () => Promise<unknown>, isDue = () => true) {
  await refuseWrites(sandbox, refused);
  const since = sandbox.audit.mark();
  const begun = begin().catch(() => {});
  await eventually(async () => {
    const writes = await sandbox.audit.writes({ since, user: sandbox.operatorUser });
    return isDue() && writes.some(({ responseStatus }) => responseStatus?.code === 422);
  });
  await operator().kill();
  await Promise.all([begun, restartAgents(), refuseWrites(sandbox, 'false')]);
}

/** Searches everything that is published for each PIN as text, in base64 and as a plain hash. */
export async function expectNoPinLeak(pins: readonly string[]): Promise<void> {
  const { stdout } = await sandbox.kubectl(['get', 'configmaps,events,hsmdevices,hsmpools', '-A', '-oyaml']);
  const published = [
    stdout,
    ...(await Promise.all([...sandbox.operators, ...sandbox.nodes].map(readMetrics))),
    await sandbox.logs(),
    JSON.stringify(await sandbox.audit.entries()),
  ].join();
  expect(stdout).toContain(LEDGER);
  const forms = pins.flatMap((pin) => [pin, btoa(pin), hash('sha256', pin).slice(0, 16)]);
  expect(forms.filter((form) => published.includes(form))).toEqual([]);
}
