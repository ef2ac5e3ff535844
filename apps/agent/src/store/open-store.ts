import type { Card } from '../card/card.ts';
import { TokenStore } from './token-store.ts';

/** Reads and indexes every object on the token. It writes nothing. */
export async function openStore(card: Card, { now = Date.now } = {}): Promise<TokenStore> {
  const store = new TokenStore(card, now);
  await store.open();
  return store;
}
