import { describe, expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { stringify } from 'yaml';
import { FileError } from './entries.ts';
import { formatOf, parseValues } from './parse-values.ts';

const PEM = '-----BEGIN KEY-----\nTUlJRQ==\n-----END KEY-----';

function read(format, content, remark = (_text) => {}) {
  return [...parseValues(format, content, remark)].map(([key, value]) => [
    key,
    Buffer.from(value).toString(),
  ]);
}

function refusal(format, content) {
  try {
    read(format, content);
  } catch (error) {
    if (error instanceof FileError) return error.message;
    throw error;
  }
  return 'accepted';
}

describe('values arrive as typed', () => {
  test.each([
    ['env', 'A=0123', '0123'],
    ['env', '# note\n\n  export A = b  \n', 'b'],
    ['env', 'A=ab#cd', 'ab#cd'],
    ['env', 'A=#fff', '#fff'],
    ['env', 'A=', ''],
    ['env', 'A=b c\t# note #1', 'b c'],
    ['env', 'A= # fill in', ''],
    ['env', 'A=#fff #', '#fff'],
    ['env', 'A=a=b==', 'a=b=='],
    ['env', 'A=$HOME ${X} `id`', '$HOME ${X} `id`'],
    ['env', 'A="C:\\new\\table\\"', 'C:\\new\\table\\'],
    ['env', 'A=" a # b " # note', ' a # b '],
    ['env', `A='{"a": 1}'`, '{"a": 1}'],
    ['env', "A=it's", "it's"],
    ['env', `A="${PEM}"`, PEM],
    ['json', '{"A": 12345678901234567890123}', '12345678901234567890123'],
    ['json', '{"A": 0123}', '0123'],
    ['json', '{"A": 1.10}', '1.10'],
    ['json', '{"A": null}', ''],
    ['json', '// note\n{ /* note */ "A": "http://x/*y*/", }', 'http://x/*y*/'],
    ['json', '{"A": "\\u00e9\\n\\ud83d\\udd11\\\\"}', 'é\n🔑\\'],
    ['json', `{"A": "${PEM}"}`, PEM],
    ['yaml', 'A: 0123', '0123'],
    ['yaml', 'A: 12345678901234567890123', '12345678901234567890123'],
    ['yaml', '---\n# note\nA: no # note\n---\n', 'no'],
    ['yaml', 'A: null', 'null'],
    ['yaml', 'A:', ''],
    ['yaml', 'A: ab#cd', 'ab#cd'],
    ['yaml', 'A: !!str 1', '1'],
    ['yaml', `A: |\n${PEM.replaceAll(/^/gm, '  ')}\n`, `${PEM}\n`],
  ])('%s %j', (format, text, value) => {
    expect(read(format, text)).toEqual([['A', value]]);
    const fromWindows = Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`);
    expect(read(format, fromWindows)).toEqual([['A', value]]);
  });

  test.each([
    ['env', '__proto__=x\nexport=y'],
    ['json', '{"__proto__": "x", "export": "y"}'],
    ['yaml', '__proto__: x\nexport: y'],
  ])('%s keys with a meaning elsewhere are just keys', (format, text) => {
    expect(Object.fromEntries(read(format, text))).toEqual({ ['__proto__']: 'x', export: 'y' });
  });

  test('what another tool would read differently is pointed out, without the value', () => {
    const remarks = [];
    const text = 'A=hunter2 # x\nB="y" # x\n# x\nC=hunter2\\n # x';
    read('env', text, (remark) => remarks.push(remark));
    expect(remarks).toEqual([expect.stringContaining('lines 1, 4,'), expect.stringContaining('C holds')]);
    expect(remarks.join()).not.toContain('hunter2');
  });

  test('whatever a JSON or YAML library writes', async () => {
    await fc.assert(
      fc.asyncProperty(fc.string({ unit: 'grapheme', maxLength: 200 }), async (value) => {
        expect(read('json', JSON.stringify({ A: value }))).toEqual([['A', value]]);
        expect(read('yaml', stringify({ A: value }))).toEqual([['A', value]]);
      }),
    );
  });

  test('a value of a whole MiB', () => {
    const value = 'x\\n'.repeat(349_525);
    expect(read('env', `A="${value}"`)).toEqual([['A', value]]);
    expect(read('json', JSON.stringify({ A: value }))).toEqual([['A', value]]);
  });
});

describe('an error gives the line and never its text', () => {
  test.each([
    ['env', 'hunter2=1\nhunter2=2', 'line 2: this key is already set on line 1'],
    ['env', 'A=1\n\nhunter2', 'line 3: expected KEY=VALUE'],
    ['env', 'A=1\nhunter2 hunter2=1', 'line 2: a key'],
    ['env', `A=${PEM}`, 'line 3: expected KEY=VALUE'],
    ['env', 'A="x\ny"\nB="hunter2', 'line 3: the quote'],
    ['env', 'A="hunter2\nB="x"', 'line 1: text follows'],
    ['env', 'A="hunter2\\"x"', 'line 1: text follows'],
    ['env', 'A="hunter2\\" #x"', 'line 1: text follows'],
    ['env', 'A="hunter2"#x', 'line 1: text follows'],
    ['env', 'A=hunter2 #1', 'line 1: " #" could'],
    ['env', 'A=hunter2 #1 # note', 'line 1: " #" could'],
    ['env', '# hunter2', 'no keys'],
    ['json', '{"hunter2": "1",\n"hunter2": "2"}', 'line 2: this key'],
    ['json', '{\n"A": {"B": "hunter2"}}', 'line 2: a nested'],
    ['json', '{"A": hunter2}', 'line 1: expected a string'],
    ['json', '{"A": "hunter2"\n"B": 1}', 'line 1: expected ","'],
    ['json', '{"A": "\\hunter2"}', 'line 1: JSON has no such escape'],
    ['json', '{"A": "hunter2\\ud800"}', 'line 1: the value holds half'],
    ['json', '{"A": "hunter2', 'line 1: the quote'],
    ['json', '{"A": 1}\n{"B": "hunter2"}', 'line 2: text follows'],
    ['json', '["hunter2"]', 'line 1: expected one object'],
    ['yaml', 'hunter2: 1\nhunter2: 2', 'line 2: this key'],
    ['yaml', 'A: 1\nB:\n  C: hunter2', 'line 2: a nested'],
    ['yaml', 'A: 1\nB: hunter2: x', 'line 2: not valid YAML'],
    ['yaml', 'A: !hunter2', 'line 1: YAML gives'],
    ['yaml', 'A: &hunter2', 'line 1: YAML gives'],
    ['yaml', 'A: *hunter2', 'line 1: YAML gives'],
    ['yaml', 'A: #hunter2\nB: 1', 'line 1: "#" could'],
    ['yaml', 'A: pass #hunter2\nB: 1', 'line 1: "#" could'],
    ['yaml', `A: "${PEM.replaceAll('\n', '\n  ')}"`, 'line 1: YAML would join'],
    ['yaml', 'A: 1\n---\nB: hunter2', 'line 3: a second document'],
    ['yaml', 'A: 1\nB:\u00A0hunter2\nC: 1', 'line 2: this line holds a no-break space'],
    ['yaml', '```yaml\nA: hunter2\n```', 'line 1: remove the Markdown fence'],
    ['yaml', 'A=hunter2', 'line 1: expected "key: value"'],
  ])('%s %j', (format, text, message) => {
    expect(refusal(format, text)).toContain(message);
    expect(refusal(format, text)).not.toContain('hunter2');
  });

  test('another encoding is refused, not mangled', () => {
    expect(refusal('env', Buffer.from('A=é', 'latin1'))).toContain('save it as UTF-8');
    expect(refusal('env', Buffer.from('\uFEFFA=b', 'utf16le'))).toContain('save it as UTF-8');
  });

  test('any text is read or refused, and nothing else is thrown', async () => {
    const text = fc.string({ unit: fc.constantFrom(...'A1=:"\'\\#{}[],-|>!&*? \t\n'.split('')) });
    await fc.assert(
      fc.asyncProperty(fc.constantFrom('env', 'json', 'yaml'), text, async (format, content) => {
        expect(refusal(format, content)).toMatch(/^(?:accepted|line \d+: |the file holds no keys)/);
      }),
      { numRuns: 3000 },
    );
  });
});

test.each([
  ['.env', 'env'],
  ['app/.env.production', 'env'],
  ['PROD.ENV', 'env'],
  ['.env.json', 'json'],
  ['a.yml', 'yaml'],
  ['.env.d/tls.crt', undefined],
])('the name %s announces %s', (name, format) => {
  expect(formatOf(name)).toBe(format);
});
