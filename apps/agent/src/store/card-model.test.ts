import { cp, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { openCard } from '../card/open-card.ts';
import { openStore } from './open-store.ts';
import { neitherOldNorNew, scenarios } from './testing/cut-scenarios.ts';
import { liveSecrets, outcomes, times, typical } from './testing/mutations.ts';

// These run the real driver against SoftHSM behind the model of OpenSC and a Pico.
let folder, token, card;

async function connect(plain = []) {
  folder = await mkdtemp(join(tmpdir(), 'hsm-store-'));
  token = await modelCard(await createToken(folder));
  if (plain.length > 0) await token.writeObjects(plain);
  card = await openCard(token);
  return openStore(card);
}

async function replug() {
  await token.plug();
  await card.reconnect();
  return openStore(card);
}

afterEach(async () => {
  await card.close();
  await rm(folder, { recursive: true });
});

test('a Pico holds 1,000 secrets, and then a write takes 2 mutating calls and a rescan none', async () => {
  const store = await connect();
  expect(new Set(await outcomes(store, ...times(1000, typical)))).toEqual(new Set(['changed']));
  token.resetCounts();
  await store.write([typical(500, 1)]);
  expect(token.counts()).toMatchObject({ mutating: 2, C_Login: 1 });
  token.resetCounts();
  await store.rescan();
  expect(token.counts()).toMatchObject({ mutating: 0, C_Login: 0, valueReads: 0 });

  expect(liveSecrets(await replug())).toEqual(liveSecrets(store));
  expect(await card.countObjects()).toBeLessThanOrEqual(120);
  const objects = await token.readObjects();
  expect(Math.max(...objects.map(({ value }) => value.length))).toBeLessThanOrEqual(1900);
  expect(objects.map(({ label, value }) => label + value).join()).not.toMatch(/service|password|postgres/);
});

test.each(['lost', 'truncated'])('a write that the card hides as %s is not acknowledged', async (how) => {
  const store = await connect();
  await store.write([typical(0)]);
  const before = liveSecrets(store);
  token.failWrites(1, how);
  await expect(store.write([typical(0, 1)])).rejects.toThrow('did not keep it');
  const reopened = await replug();
  expect([liveSecrets(reopened), reopened.status().damage]).toEqual([before, []]);
});

describe('a pulled plug at each mutating call, and again in recovery,', () => {
  const tokens = () => join(folder, 'tokens');
  /** Returns a way to put the token's files back as they are now. */
  async function snapshot(name) {
    await cp(tokens(), join(folder, name), { recursive: true });
    return async () => {
      await rm(tokens(), { recursive: true });
      await cp(join(folder, name), tokens(), { recursive: true });
      return replug();
    };
  }

  test.each(scenarios)('of $name leaves the old or the new secret', async ({ plain, before, act }) => {
    const start = await connect(plain);
    for (const batch of before ?? []) await start.write(batch);
    const old = liveSecrets(start);
    const restore = await snapshot('start');
    token.resetCounts();
    await act(start);
    const wanted = liveSecrets(start);
    const calls = token.counts().mutating;
    expect(calls).toBeGreaterThan(0);

    for (let call = 1; call <= calls; call++) {
      for (const point of ['inside', 'after']) {
        let store = await restore();
        // The recovery is cut at its first call, then at its second, and then left to finish.
        for (const cut of [
          [call, point],
          [1, 'after'],
          [2, 'before'],
        ]) {
          token.cutAt(...cut);
          await act(store).catch(() => {});
          store = await replug();
          expect({ call, point, wrong: neitherOldNorNew(liveSecrets(store), old, wanted) }).toEqual({
            call,
            point,
            wrong: [],
          });
        }
        await act(store);
        expect(liveSecrets(await replug())).toEqual(wanted);
      }
    }
  });
});
