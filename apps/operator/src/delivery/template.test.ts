import { describe, expect, test } from '@jest/globals';
import { namesIn, parseTemplate, TemplateError, templateRenderer } from './template.ts';

const everyByte = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const values = new Map([
  ['user', Buffer.from('app')],
  ['db-password', Buffer.from('p@ss/w"rd é')],
  ['tls.crt', Buffer.from(' \tcertificate\r\n')],
  ['blank', Buffer.from(' \n')],
  ['nested', Buffer.from('{{ user }}')],
  ['binary', everyByte],
  ['large', Buffer.alloc(512 * 1024, ' ')],
]);
const render = (source) => templateRenderer((name) => values.get(name))(parseTemplate(source));

describe('a template', () => {
  test.each([
    ['', ''],
    ['plain } }} { text', 'plain } }} { text'],
    ['{{user}}:{{ db-password }}', 'app:p@ss/w"rd é'],
    ['{{ db-password | urlescape }}', 'p%40ss%2Fw%22rd%20%C3%A9'],
    ['{{ db-password | json }}', '"p@ss/w\\"rd é"'],
    ['[{{ tls.crt | trim }}]', '[certificate]'],
    ['[{{ blank | trim }}]', '[]'],
    ['{{ user ":" user | base64 | json }}', '"YXBwOmFwcA=="'],
    ['{{{ user | json }}:{"a":{}}}', '{"app":{"a":{}}}'],
    ['{{ "{{" }} user }}', '{{ user }}'],
    ['{{ nested }}', '{{ user }}'],
  ])('%j gives %j', (source, expected) => {
    expect(render(source).toString()).toBe(expected);
  });

  test('keeps every byte', () => {
    expect(render('{{ binary }}')).toEqual(everyByte);
    expect(render('{{ binary | trim }}')).toEqual(everyByte);
    expect(Buffer.from(render('{{ binary | base64 }}').toString(), 'base64')).toEqual(everyByte);
    expect(render('{{ binary | urlescape }}').toString()).toMatch(/^%00%01.*%FE%FF$/);
  });

  test.each([
    ['ab {{ user', 'at character 4'],
    ['{{ }}', 'at character 1'],
    ['{{ | trim }}', 'at character 1'],
    ['{{ user | trim user }}', 'at character 1'],
    ['{{ (lookup "v1" "Secret") }}', 'at character 1'],
    ['{{ user | getHostByName }}', 'no filter "getHostByName"'],
    ['{{ user | constructor }}', 'no filter "constructor"'],
    ['{{ binary | json }}', 'needs UTF-8'],
    [`{{ user ${'| base64 '.repeat(200)}}}`, '1 MiB'],
    ['{{ large | trim }}'.repeat(1000), '1 MiB'],
  ])('refuses bad input (%#)', (source, message) => {
    expect(() => render(source)).toThrow(TemplateError);
    expect(() => render(source)).toThrow(message);
  });

  test('lists the names that it needs', () => {
    expect(namesIn(parseTemplate('{{ a "b" c.d | trim }} e {{ f-g }}'))).toEqual(['a', 'c.d', 'f-g']);
  });
});
