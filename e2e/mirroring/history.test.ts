import { ApiError } from '@hsm/api/rest/api-error';
import { Informer } from '@hsm/runtime/informer';
import { secrets } from '@hsm/runtime/kube/kinds';
import { silentLog } from '@hsm/runtime/log';
import { pause } from '@hsm/runtime/pause';
import { eventually } from '@hsm/testkit/eventually';
import { type Sandbox, startSandbox } from '@hsm/testkit/sandbox/sandbox';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { hash } from 'node:crypto';
import { decoded } from '../testing/tenant.ts';
import { LATEST, violations, type Write } from './testing/ledger.ts';
import { drive, type Mirrored } from './testing/mirrored.ts';

// The long run: HISTORY_OPERATIONS=10000 npm test -- e2e/mirroring/history
const OPERATIONS = Number(process.env.HISTORY_OPERATIONS ?? 200);
const SEED = process.env.HISTORY_SEED ?? '1';
const OPERATIONS_PER_CHECK = 200;
const PATHS = Array.from({ length: 16 }, (_, index) => `path-${index}`);
const NODES = [1, 2, 3];

let sandbox: Sandbox;
let hsm: Mirrored;
const watching = new AbortController();
const ledger = new Map(PATHS.map((path) => [path, [] as Write[]]));
const backwards: string[] = [];
const plugged = new Set(NODES);
const tally = { acknowledged: 0, refused: 0, unknown: 0, plugs: 0, agents: 0, leaders: 0, conflicts: 0 };

/** Each choice depends on the seed and the operation alone, not on how earlier ones turned out. */
function chooser(number: number) {
  const bytes = hash('sha256', `${SEED}/${number}`, 'buffer').values();
  return <T>(options: readonly T[]) => options[bytes.next().value! % options.length]!;
}
type Choose = ReturnType<typeof chooser>;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 3, replicas: 2 });
  hsm = await drive(sandbox);
  for (const path of PATHS) await hsm.deliver(path, { sourceDeletionPolicy: 'Delete' });

  const highest = new Map<string, number>();
  const watcher = new Informer(sandbox.kube, secrets, silentLog, { labelSelector: 'hsm-path' });
  watcher.onChange((name, secret) => {
    for (const [key, value] of Object.entries(decoded(secret?.data))) {
      const before = highest.get(`${name} ${key}`) ?? 0;
      if (Number(value) < before) backwards.push(`${name} ${key} went from ${before} to ${value}`);
      highest.set(`${name} ${key}`, Number(value));
    }
  });
  await watcher.start(watching.signal);
});
afterAll(async () => {
  watching.abort();
  await sandbox?.stop();
});

async function write(number: number, kind: Write['kind'], choose: Choose) {
  const [path, key, api] = [choose(PATHS), choose(['a', 'b', 'c']), choose(hsm.replicas)];
  const data = { [key]: `${number}`, [LATEST]: `${number}` };
  try {
    if (kind === 'delete') await api.deleteSecret(path);
    else await api[kind === 'merge' ? 'mergeSecret' : 'replaceSecret'](path, { data });
    ledger.get(path)!.push({ number, kind, key, acknowledged: true });
    tally.acknowledged++;
  } catch (error) {
    if (error instanceof ApiError && !error.message.includes('may or may not')) {
      tally.refused++;
    } else {
      ledger.get(path)!.push({ number, kind, key, acknowledged: false });
      tally.unknown++;
    }
  }
}

async function togglePlug(node: number) {
  tally.plugs++;
  const wasPlugged = plugged.delete(node);
  if (wasPlugged) await hsm.node(node).unplug();
  if (wasPlugged && plugged.size > 0) return;
  // Taking out the last token is a swap for the next.
  const next = wasPlugged ? (node % 3) + 1 : node;
  plugged.add(next);
  await hsm.node(next).plug();
}

/** Each fault strikes during a write, and half are not waited out, so that later writes run into them. */
async function fault(number: number, kind: 'plug' | 'agent' | 'leader', choose: Choose) {
  const [node, isAbrupt, waits] = [choose(NODES), choose([true, false]), choose([true, false])];
  const { process } = kind === 'leader' ? await sandbox.leader() : { process: hsm.node(node).agent };
  const writing = write(number, choose(['merge', 'replace', 'delete'] as const), choose);
  await pause(choose([0, 5, 10, 20, 40]));
  if (kind === 'plug') {
    await togglePlug(node);
  } else {
    tally[`${kind}s`]++;
    await (isAbrupt ? process.kill() : process.stop());
    await process.start();
  }
  await writing;
  if (waits || plugged.size === 1) await hsm.sees(...plugged);
}

/** Leaves one token, which may have missed writes. */
async function swap(number: number) {
  tally.plugs++;
  await hsm.plugOnly(number);
  plugged.clear();
  plugged.add(number);
}

/** Plugs everything in, lets the tokens agree, and compares what they hold with the ledger. */
async function check() {
  for (const number of NODES)
    await hsm
      .node(number)
      .plug()
      .then(() => plugged.add(number));
  await hsm.sees(...NODES);
  const conflicts = await eventually(async () => {
    const { differences } = await hsm.mirror();
    const states = differences.flatMap(({ copies }) => copies.map(({ state }) => state));
    expect(states.filter((state) => state !== 'current' && state !== 'conflicting')).toEqual([]);
    return differences;
  });

  const held = await Promise.all(NODES.map((number) => hsm.onToken(number)));
  for (const [path, writes] of ledger) {
    const copies = conflicts.find((each) => each.path === path)?.copies ?? [];
    const loserNodes = copies
      .filter(({ state }) => state === 'conflicting')
      .map(({ token }) => hsm.numberOf(token));
    const [winner = 0, ...others] = NODES.filter((number) => !loserNodes.includes(number));
    const served = held[winner - 1]![path];
    const losers = loserNodes.map((number) => held[number - 1]![path]);

    for (const number of others) expect(held[number - 1]![path]).toEqual(served);
    const story = JSON.stringify({ path, served, losers, writes: writes.slice(-8) });
    expect(violations(writes, served, losers).map((wrong) => `${wrong}: ${story}`)).toEqual([]);
    if (served) await hsm.expectDelivered(path, served);
    if (losers.length === 0) continue;

    // Keeping the winner discards the loser's writes, so the path's story starts afresh.
    tally.conflicts++;
    await hsm.api.keepCopy(path, hsm.serial(winner));
    writes.length = 0;
  }
  await eventually(async () => expect((await hsm.mirror()).differences).toEqual([]));
  expect(backwards).toEqual([]);
}

const weighted = <T extends string>(weights: Record<T, number>) =>
  Object.entries<number>(weights).flatMap(([name, weight]) =>
    Array.from({ length: weight }, () => name as T),
  );
const MIX = weighted({ merge: 70, replace: 24, delete: 22, plug: 5, swap: 4, agent: 2, leader: 1 });

test(
  `${OPERATIONS} writes, unplugs and restarts from seed ${SEED} lose nothing and revive nothing`,
  async () => {
    for (let number = 1; number <= OPERATIONS; number++) {
      const choose = chooser(number);
      const kind = choose(MIX);
      if (kind === 'plug' || kind === 'agent' || kind === 'leader') await fault(number, kind, choose);
      else if (kind === 'swap') await swap(choose(NODES));
      else await write(number, kind, choose);
      if (number % OPERATIONS_PER_CHECK === 0 || number === OPERATIONS) {
        await check();
        process.stderr.write(`${number} operations: ${JSON.stringify(tally)}\n`);
      }
    }
    expect(tally.acknowledged).toBeGreaterThan(OPERATIONS / 4);
  },
  OPERATIONS * 2000,
);
