import { createECDH } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { openCard } from './open-card.ts';

let token;
let card;
const create = (label, value = 'value') =>
  card.createData({ label, application: 'test', value: Buffer.from(value) });
const contents = async () =>
  Object.fromEntries(
    (await card.readData(await card.findData())).map(({ label, value }) => [label, value?.toString()]),
  );

beforeEach(async () => {
  token = await createToken(await mkdtemp(join(tmpdir(), 'hsm-card-test-')));
});
afterEach(async () => {
  await card.close();
  await rm(token.folder, { recursive: true });
});

describe('on SoftHSM', () => {
  beforeEach(async () => {
    card = await openCard(token);
  });

  test('a token that has gone throws instead of looking empty, and is found again', async () => {
    const handle = await create('kept');
    await token.unplug();
    await expect(card.findData()).rejects.toThrow('CKR_');
    await expect(card.readData([handle])).rejects.toThrow('CKR_');
    await expect(card.reconnect()).rejects.toThrow('CKR_TOKEN_NOT_PRESENT');
    await token.plug();
    await card.reconnect();
    expect(await contents()).toEqual({ kept: 'value' });
  });

  test('an object destroyed by another program is left out of a read', async () => {
    const handles = [await create('gone'), await create('kept')];
    await token.deleteObjects('gone');
    expect(await card.readData(handles)).toMatchObject([{ label: 'kept' }]);
    expect(await card.readLabels(handles)).toMatchObject([{ label: 'kept' }]);
  });

  test('a key derives the same secret after a reconnect, and leaves no object behind', async () => {
    const peer = createECDH('prime256v1').generateKeys();
    const derive = async () => card.derive((await card.findKeys('key'))[0].handle, peer);
    await card.generateKey('key', Buffer.from('id'));
    const secret = await derive();
    await card.reconnect();
    expect([secret.length, await derive(), await card.countObjects()]).toEqual([32, secret, 2]);
  });
});

describe('on the card model', () => {
  beforeEach(async () => {
    token = await modelCard(token, { maxObjects: 3 });
    card = await openCard(token);
  });

  test('it is known as a Pico behind a cache', () => {
    expect(card.profile).toMatchObject({ kind: 'pico', caches: true, ecdh: true });
  });

  test('failed and oversized writes show only after a reconnect', async () => {
    token.failWrites(1);
    await create('lost');
    await create('large', 'x'.repeat(4033));
    expect(await contents()).toEqual({ lost: 'value', large: 'x'.repeat(4033) });
    await card.reconnect();
    expect(await contents()).toEqual({ large: 'x'.repeat(3808) });
  });

  test('labels are cut, empty values refused, and objects past the cap dropped', async () => {
    await expect(create('empty', '')).rejects.toThrow('CKR_ARGUMENTS_BAD');
    for (const label of ['a', 'b', 'c'.repeat(300), 'surplus']) await create(label);
    expect(Object.keys(await contents()).toSorted()).toEqual(['a', 'b', 'c'.repeat(254)]);
  });

  test.each([
    ['before', { object: 'value' }],
    ['inside', { object: undefined }],
    ['after', {}],
  ])('a cut %s a destroy', async (point, left) => {
    token.cutAt(2, point);
    await expect(card.destroy(await create('object'))).rejects.toThrow('CKR_GENERAL_ERROR');
    await expect(card.findData()).rejects.toThrow('CKR_DEVICE_REMOVED');
    await token.plug();
    await card.reconnect();
    expect(await contents()).toStrictEqual(left);
  });

  test('a broken object can be renamed but not destroyed', async () => {
    await token.breakObject('broken');
    await card.reconnect();
    const [handle] = await card.findData();
    await expect(card.destroy(handle)).rejects.toThrow('CKR_');
    await card.rename(handle, 'aside');
    expect(await contents()).toStrictEqual({ aside: undefined });
  });
});
