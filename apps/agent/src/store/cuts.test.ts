import { describe, expect, test } from '@jest/globals';
import { openStore } from './open-store.ts';
import { PageRoll } from './page-roll.ts';
import { neitherOldNorNew, scenarios } from './testing/cut-scenarios.ts';
import { MemoryCard } from './testing/memory-card.ts';
import { liveSecrets } from './testing/mutations.ts';

const MISHAPS = ['before', 'after', 'inside', 'dropped', 'torn'];

/** Runs `act` on a copy of the card once for each way that each of its mutating calls can go wrong. */
async function* everyMishap(start, act) {
  const clean = start.clone();
  await act(await openStore(clean));
  for (let call = 1; call <= clean.mutatingCalls; call++) {
    for (const mishap of MISHAPS) {
      const card = start.clone();
      card.mishaps.set(call, mishap);
      const roll = new PageRoll();
      const acknowledged = await act(await openStore(card, { roll })).then(
        () => true,
        () => false,
      );
      yield { card, roll, acknowledged, at: `${mishap} at call ${call}` };
    }
  }
}

describe.each(['pico', 'softhsm'])('on a %s, a fault at any call, and again in recovery,', (kind) => {
  test.each(scenarios)('of $name leaves the old or the new secret', async ({ plain, before, act }) => {
    const start = new MemoryCard(kind).add(...(plain ?? []).map((object) => ({ ...object })));
    const store = await openStore(start);
    for (const batch of before ?? []) await store.write(batch);
    const old = liveSecrets(store);
    const finished = await openStore(start.clone());
    await act(finished);
    const wanted = liveSecrets(finished);

    const expectWhole = async ({ card, roll, acknowledged }, at) => {
      const reopened = await openStore(card.clone(), { roll });
      const wrong = neitherOldNorNew(liveSecrets(reopened), acknowledged ? wanted : old, wanted);
      const { damage } = reopened.status();
      expect({ at, wrong, damage }).toEqual({ at, wrong: [], damage: [] });
      expect(card.peakObjects).toBeLessThanOrEqual(kind === 'pico' ? 120 : Infinity);
    };

    let faults = 0;
    for await (const first of everyMishap(start, act)) {
      faults++;
      await expectWhole(first, first.at);
      for await (const second of everyMishap(first.card, act)) {
        await expectWhole(second, `${first.at}, then ${second.at}`);
      }
      const recovered = first.card.clone();
      await act(await openStore(recovered));
      await expectWhole({ card: recovered, acknowledged: true }, `${first.at}, then recovery`);
    }
    expect(faults).toBeGreaterThan(0);
  });
});
