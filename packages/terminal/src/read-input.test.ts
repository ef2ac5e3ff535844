import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { readLineFile } from './read-input.ts';

const folder = await mkdtemp(join(tmpdir(), 'line-'));
afterAll(() => rm(folder, { recursive: true }));

async function read(content) {
  await writeFile(join(folder, 'pin'), content);
  return readLineFile(join(folder, 'pin'), '--pin-file');
}

test.each(['0 é', '0 é\n', '\uFEFF0 é\r\n\r\n'])('the file %j holds one line', async (content) => {
  expect(await read(content)).toBe('0 é');
});

test.each([
  ['', 'exactly one line'],
  ['1\n2\n', 'exactly one line'],
  ['1234 \n', 'ends with a space'],
  [Buffer.from('\uFEFF1234', 'utf16le'), 'not UTF-8'],
])('the file %j is refused', async (content, cause) => {
  await expect(read(content)).rejects.toThrow(cause);
});

test('a PIN given in place of a file name is not repeated', async () => {
  await expect(readLineFile('648219', '--pin-file')).rejects.toMatchObject({
    message: 'Cannot read the file given to --pin-file: there is no such file or folder.',
  });
});
