import type { Card } from '../card/card.ts';
import { PageRoll } from './page-roll.ts';
import { TokenStore } from './token-store.ts';

/** Reads and indexes every object on the token. It writes nothing. */
export async function openStore(
  card: Card,
  { now = Date.now, roll = new PageRoll() } = {},
): Promise<TokenStore> {
  const store = new TokenStore(card, roll, now);
  await store.open();
  return store;
}
