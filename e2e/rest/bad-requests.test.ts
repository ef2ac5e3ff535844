import { once } from 'node:events';
import { request as plainRequest } from 'node:http';
import { MAX_REQUEST_BYTES, MAX_SECRET_BYTES } from '@hsm/api/limits';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { admin, api, sandbox, signInAsAdmin } from './testing/admin.ts';

signInAsAdmin();

describe('a bad request', () => {
  const MARK = 'hunter2-hunter2';
  const good = { action: 'replace', path: 'guarded', data: { value: MARK } };
  const put = (body) => ['PUT', '/hsm/secrets/guarded', body];
  const batch = (changes) => ['POST', '/hsm/batch', { changes }];
  let version;
  beforeAll(async () => void ({ version } = await api.replaceSecret('guarded', { data: { value: 'kept' } })));

  test.each(
    [
      ['cut-off JSON', put(`{"data":{"value":"${MARK}`), 'parse_error'],
      ['bad UTF-8', put(Buffer.from('{"data":{"value":"\xff"}}', 'latin1')), 'parse_error'],
      ['half a surrogate pair', put('{"data":{"value":"\\ud800"}}'), 'parse_error'],
      ['deep nesting', put(`{"data":{"value":${'['.repeat(1e6)}${']'.repeat(1e6)}}}`), 'parse_error'],
      ['a number for a value', put({ data: { value: 123 } }), 'parse_error'],
      ['an object for a value', put({ data: { value: { MARK } } }), 'parse_error'],
      ['bad base64', put({ binaryData: { value: MARK } }), 'parse_error'],
      ['no body', put(undefined), 'invalid_secret'],
      ['no keys', put({ data: {} }), 'invalid_secret'],
      ['a key given twice', put({ data: { a: MARK }, binaryData: { a: '' } }), 'invalid_secret'],
      ['a key with a slash', put({ data: { 'a/b': MARK } }), 'invalid_secret'],
      ['an oversize text', put({ data: { value: 'x'.repeat(MAX_SECRET_BYTES + 1) } }), 'too_large'],
      ['oversize bytes', put({ binaryData: { value: 'AAAA'.repeat(2e6) } }), 'too_large'],
      [
        'a misspelt condition',
        ['PATCH', '/hsm/secrets/guarded', { data: good.data, ifversion: '1' }],
        'parse_error',
      ],
      [
        'a misplaced condition',
        ['PUT', '/hsm/secrets/guarded?ifVersion=1', { data: good.data }],
        'parse_error',
      ],
      [
        'a key named in the query of a delete',
        ['DELETE', '/hsm/secrets/guarded?key=other'],
        'invalid_request',
      ],
      [
        'a condition in the body of a delete',
        ['DELETE', '/hsm/secrets/guarded', { ifVersion: '1' }],
        'invalid_request',
      ],
      ['a broken URL', ['PUT', '/hsm/secrets/%zz', good], 'invalid_request'],
      ['a long path', ['PUT', `/hsm/secrets/${'a'.repeat(254)}`, good], 'invalid_secret'],
      ['an unknown device', ['PUT', '/hsm/secrets/guarded?device=none', good], 'device_not_found'],
      ['a batch with one bad path', batch([good, { ...good, path: 'a/../b' }]), 'invalid_secret'],
      ['a batch with one path twice', batch([good, good]), 'invalid_request'],
      ['a batch of millions', batch(Array.from({ length: 2e6 }, () => 0)), 'parse_error'],
    ].map(([name, request, code]) => ({ name, request, code })),
  )('with $name changes nothing', async ({ request, code }) => {
    const reply = await admin.send(request[0], request[1], request[2]);
    expect([Math.floor(reply.status / 100), reply.code]).toEqual([4, code]);
    expect(reply.text + (await sandbox.logs())).not.toContain(MARK);
    expect((await api.readSecret('guarded')).version).toBe(version);
  });

  test('that is too large is refused before its body is sent', async () => {
    const headers = { authorization: `Bearer ${admin.token}`, 'content-length': MAX_REQUEST_BYTES + 1 };
    const request = plainRequest(`${sandbox.operators[0].apiUrl}/api/v1/hsm/batch`, {
      method: 'POST',
      headers,
    });
    request.flushHeaders();
    const [response] = await once(request, 'response');
    request.destroy();
    expect(response.statusCode).toBe(413);
    const data = { value: 'x'.repeat(MAX_REQUEST_BYTES) };
    await expect(api.replaceSecret('guarded', { data })).rejects.toMatchObject({ code: 'too_large' });
  });
});
