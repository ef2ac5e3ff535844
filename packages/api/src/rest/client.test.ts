import { expect, test } from '@jest/globals';
import { ApiError, ApiUnreachable } from './api-error.ts';
import { createClient } from './client.ts';

function clientAnswering(text, device) {
  const urls = [];
  const fetch = async (url) => {
    urls.push(url);
    return { status: 200, text: async () => text };
  };
  return { urls, client: createClient({ baseUrl: '', token: () => 'token', device, fetch }) };
}

test('a path, key or device stays one piece of the URL', async () => {
  const { client, urls } = clientAnswering('{"success":true}', 'ns/pico');
  await client.readSecret('a/b?c#d', { key: 'x&previous=true' });
  expect(urls).toEqual(['/api/v1/hsm/secrets/a%2Fb%3Fc%23d?device=ns%2Fpico&key=x%26previous%3Dtrue']);
});

test.each(['', '.', '..'])('the path "%s", which would reach another route, is not sent', async (path) => {
  const { client, urls } = clientAnswering('{"success":true}');
  await expect(client.deleteSecret(path)).rejects.toThrow(ApiError);
  expect(urls).toEqual([]);
});

test.each([
  '{"success":true,"data":{"password":"hunter2',
  '<html>hunter2</html>',
  'null',
  '{"kind":"Status"}',
])('the reply %s is neither quoted nor taken for an answer', async (text) => {
  const error = await clientAnswering(text)
    .client.readSecret('db')
    .catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ApiUnreachable);
  expect(`${error.message} ${error.cause}`).not.toContain('hunter2');
});
