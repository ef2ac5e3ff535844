import { createHash } from 'node:crypto';
import { TOKEN_PIN } from '@hsm/testkit/tokens/soft-token';
import { describe, expect, test } from '@jest/globals';
import { admin, api, serials, signInAsAdmin, textOf } from './testing/admin.ts';

signInAsAdmin({ nodes: 2 });

describe("the predecessor's routes", () => {
  test('write plain strings, read base64, and delete', async () => {
    const body = {
      label: 'ignored',
      mirror: true,
      data: { b: 'é', a: '1' },
      metadata: { description: 'Hi' },
    };
    expect(await admin.send('POST', '/hsm/secrets/old', body)).toMatchObject({
      status: 201,
      json: { success: true, data: { path: 'old', keys: 2 } },
    });
    const checksum = `sha256:${createHash('sha256').update('a1bé').digest('hex')}`;
    const read = async (route) => (await admin.send('GET', route)).data;
    expect(await read('/hsm/secrets/old')).toMatchObject({
      data: { a: 'MQ==', b: 'w6k=' },
      checksum,
      deviceCount: 2,
    });
    expect(await read('/hsm/secrets/old/checksum')).toEqual({ path: 'old', checksum });
    expect(await read('/hsm/secrets/old/metadata')).toEqual({ path: 'old', metadata: { description: 'Hi' } });
    expect(await read('/hsm/secrets?prefix=ol&page=3&page_size=0')).toMatchObject({
      secrets: ['old'],
      count: 1,
      prefix: 'ol',
    });

    expect(await admin.send('DELETE', '/hsm/secrets/old/a')).toMatchObject({
      status: 200,
      data: { key: 'a' },
    });
    expect(await admin.send('DELETE', '/hsm/secrets/old')).toMatchObject({
      status: 200,
      data: { path: 'old', devices: 2, deviceResults: { [serials[0]]: { success: true } } },
    });
    expect((await read('/hsm/secrets/old/metadata')).metadata.labels).toMatchObject({
      'sync.deleted': 'true',
    });
    expect((await read('/hsm/secrets')).secrets).not.toContain('old');
  });

  test.each([
    ['admin123', 'i\u0662\uFFFD]\uFFFD'],
    ['aGVsbG8=', 'hello'],
    ['aGVsbG8=\n', 'hello'],
  ])("refuse the old plugin's merge when it would turn %j into %j", async (kept, mangled) => {
    await api.replaceSecret('mangled', { data: { kept, empty: '' } });
    const post = (value) => admin.send('POST', '/hsm/secrets/mangled', { data: { kept: value, empty: '' } });
    expect(await post(mangled)).toMatchObject({ status: 400, code: 'invalid_secret' });
    expect((await textOf('mangled')).kept).toBe(kept);
    expect((await post(kept)).status).toBe(201);
    await api.replaceSecret('mangled', { data: { kept: mangled } });
  });

  test('describe the service and its tokens', async () => {
    expect(await api.health()).toMatchObject({
      status: 'healthy',
      replication_enabled: true,
      active_nodes: 2,
    });
    expect(await api.tokenAvailability()).toEqual({
      devices: { [serials[0]]: true, [serials[1]]: true },
      totalDevices: 2,
    });
    expect((await api.tokenInfo()).deviceInfos[serials[0]]).toMatchObject({
      SerialNumber: serials[0],
      Model: 'SoftHSM v2',
    });
    expect((await admin.send('POST', '/hsm/mirror/sync')).data).toMatchObject({
      triggered: true,
      reason: 'manual_api',
    });
    expect((await api.syncMirrors({ force: true })).reason).toBe('manual_api_force');
  });

  test.each([
    ['GET', '/hsm/secrets/none', undefined, 404, 'secret_not_found'],
    ['GET', '/hsm/secrets/none/metadata', undefined, 404, 'metadata_not_found'],
    ['GET', '/hsm/secrets/none/checksum', undefined, 404, 'checksum_not_found'],
    ['GET', '/hsm/secrets/', undefined, 400, 'missing_path'],
    ['DELETE', '/hsm/secrets/none', undefined, 200, undefined],
    ['DELETE', '/hsm/secrets/legacy/', undefined, 400, 'missing_key'],
    ['DELETE', '/hsm/secrets/legacy/none', undefined, 500, 'delete_key_failed'],
    ['POST', '/hsm/change-pin', '{', 400, 'invalid_request'],
    ['POST', '/hsm/change-pin', { new_pin: '111111' }, 400, 'missing_old_pin'],
    ['POST', '/hsm/change-pin', { old_pin: TOKEN_PIN }, 400, 'missing_new_pin'],
    ['POST', '/hsm/change-pin', { old_pin: TOKEN_PIN, new_pin: TOKEN_PIN }, 400, 'invalid_pin_change'],
    ['POST', '/hsm/change-pin', { old_pin: '000000', new_pin: '111111' }, 400, 'invalid_pin_change'],
    ['POST', '/hsm/change-pin', { old_pin: TOKEN_PIN, new_pin: '111111', dry_run: true }, 200, undefined],
  ])('%s %s %j gives %d %s', async (method, route, body, status, code) => {
    expect(await admin.send(method, route, body)).toMatchObject({ status, code });
  });
});
