import { createDecipheriv, hkdfSync } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { openCard } from '../card/open-card.ts';
import { openStore } from './open-store.ts';
import { decodePage } from './sealed/page-codec.ts';
import { PageKey } from './sealed/page-key.ts';
import { change, liveSecrets, noise, outcomes, times, toData } from './testing/mutations.ts';

// Users' tokens look like this one. If these tests fail, fix the code: never write the token again.
const GOLDEN = join(import.meta.dirname, 'testdata/format-1');
const WRITER = 0x53c72ed6;
const SECRETS = {
  db: { username: 'app', password: 's\xc3\xa9cond' },
  'team/bytes': { empty: '', all: String.fromCharCode(...times(256, (byte) => byte)) },
  keystore: { jks: noise(4000, 2).toString('latin1') },
  tls: { pem: noise(1500, 3).toString('latin1') },
  vpn: { psk: 'sealed' },
};

describe('a SoftHSM token written in format 1', () => {
  let folder, card;
  beforeEach(async () => {
    folder = await mkdtemp(join(tmpdir(), 'hsm-golden-'));
    card = await openCard(await createToken(folder, { from: GOLDEN }));
  });
  afterEach(async () => {
    await card.close();
    await rm(folder, { recursive: true });
  });

  test('opens, with its versions, metadata and tombstone', async () => {
    const store = await openStore(card);
    expect(liveSecrets(store)).toEqual({ ...SECRETS, plain: { key: 'by hand' } });
    expect(store.status()).toMatchObject({ keyFingerprint: '53c72ed6098ec6aea3ec19d2c9d33cef', damage: [] });
    expect(store.secrets.get('gone').current.deleted).toBe(true);
    expect(store.secrets.get('db')).toMatchObject({
      current: {
        version: { clock: 1798761601000, writer: WRITER },
        ancestors: [
          { clock: 5, writer: 7 },
          { clock: 1798761600000, writer: WRITER },
        ],
        metadata: {
          description: 'Orders',
          labels: new Map([['team', 'orders']]),
          format: 'text',
          dataType: 'plaintext',
          createdAt: '2027-01-01T00:00:00Z',
          source: 'test',
        },
      },
      previous: { data: toData({ username: 'app', password: 'first' }) },
    });
  });

  test('can still be written', async () => {
    expect(await outcomes(await openStore(card), change('rollback', 'keystore'))).toEqual(['changed']);
    await card.reconnect();
    expect(liveSecrets(await openStore(card)).keystore).toEqual({ jks: noise(4000, 1).toString('latin1') });
  });

  test('is read by a program that follows the specification and shares no code with the store', async () => {
    const peer = Buffer.from(
      '0475067bc735505f08064b3fa2d99fc43a70844eafe9090d576840de1322d6b2f7' +
        '74d947366dbfbcb1683a569973f9c95e5ce2eb108cabc4493fa1f556d89d7002',
      'hex',
    );
    const [{ handle }] = await card.findKeys('hsm-secrets-operator');
    const shared = await card.derive(handle, peer);
    const key = Buffer.from(hkdfSync('sha256', shared, '', 'hsm-secrets-operator 1 page key', 32));
    const pages = [];
    const chunks = {};
    for (const { label, value } of await card.readData(await card.findData())) {
      const [, id, index] = /^hsm1:.{4}(.{16})(?:\.(\d+))?\/_metadata$/.exec(label) ?? [];
      if (!id) continue;
      const decipher = createDecipheriv('aes-256-gcm', key, value.subarray(0, 12));
      decipher.setAAD(Buffer.from(label)).setAuthTag(value.subarray(-16));
      const plaintext = Buffer.concat([decipher.update(value.subarray(12, -16)), decipher.final()]);
      if (index === undefined) pages.push(fieldsOf(plaintext));
      else (chunks[id] ??= [])[Number(index)] = plaintext;
    }
    const secrets = {};
    for (const entry of pages.flatMap((page) => page[3].map(fieldsOf))) {
      if (entry[6]) continue;
      const chunkId = entry[11] && fieldsOf(entry[11][0])[1][0].toString('hex');
      const { 8: keys, 9: values } = chunkId ? fieldsOf(Buffer.concat(chunks[chunkId])) : entry;
      secrets[entry[1][0]] = Object.fromEntries(
        keys.map((name, at) => [name, values[at].toString('latin1')]),
      );
    }
    expect(secrets).toEqual(SECRETS);
  });
});

/** A protobuf message's raw values, by field number. */
function fieldsOf(bytes) {
  const fields = {};
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len;) {
    const [number, type] = reader.tag();
    const raw = type === WireType.LengthDelimited ? reader.bytes() : reader.skip(type);
    (fields[number] ??= []).push(Buffer.from(raw));
  }
  return fields;
}

test('a count of paths is field 4 of a page', () => {
  expect(decodePage(Buffer.from('080120e807', 'hex'))).toMatchObject({ clock: 1, leastPaths: 1000 });
});

test("the specification's example holds", () => {
  const key = new PageKey(Buffer.from(times(32, (byte) => byte)));
  expect(key).toMatchObject({ fingerprint: '093dbda86cf69bb4f3ab7864f053e759', writer: 155041192 });
  const value =
    '45c57b035b008beaf238af2991fce50fe7a8dacd156ce6f538f1ccf4206c789e9ce41b4fd214b4aacf178b3db676e0def1366891298c68e16a6205';
  const page = decodePage(key.open('hsm1:093d0123456789abcdef/_metadata', Buffer.from(value, 'hex')));
  expect(page.entries).toMatchObject([
    { path: 'db', clock: 1798761600000, writer: 155041192, keys: ['k'], values: [Buffer.from('v')] },
  ]);
});
