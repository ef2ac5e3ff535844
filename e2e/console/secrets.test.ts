import { buffer } from 'node:stream/consumers';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { beforeAll, describe, expect, test } from '@jest/globals';
import {
  admin,
  button,
  confirm,
  dialog,
  field,
  holdAnswer,
  open,
  openSecret,
  page,
  requests,
  sandbox,
  see,
  setUpConsole,
  store,
  stored,
} from './testing/console-tab.ts';

const PASSWORD = 'tr0ub4dor-and-3';
const OVERRULE = 'Apply my change on top of theirs';

setUpConsole();
beforeAll(async () => {
  await sandbox.createNamespace('orders');
  await store('orders/db', { password: PASSWORD });
});

describe('reading', () => {
  test('copying a value does not show it', async () => {
    await openSecret('orders/db');
    await button('Copy password').click();
    await see('Copied password');
    expect(await page.evaluate('navigator.clipboard.readText()')).toBe(PASSWORD);
    expect(await page.content()).not.toContain(PASSWORD);
  });

  test('markup in a description, label, key or value is shown as text', async () => {
    const markup = '<img src=x onerror="document.title=1"><b>bold';
    await store('markup', { '<i>key': markup }, { description: markup, labels: { '<u>': markup } });
    await openSecret('markup');
    await button('Reveal <i>key').click();
    await page.locator('pre').waitFor();
    expect(await page.getByText(markup, { exact: true }).count()).toBe(3);
    expect(await page.locator('main :is(img, b, i, u)').count()).toBe(0);
  });

  test('a revealed value hides after 30 seconds, and when the tab is left', async () => {
    await openSecret('orders/db');
    await page.clock.install();
    for (const leave of [
      () => page.clock.fastForward(30_000),
      () => page.evaluate("document.dispatchEvent(new Event('visibilitychange'))"),
    ]) {
      await button('Reveal password').click();
      await see(PASSWORD);
      await leave();
      expect(await page.content()).not.toContain(PASSWORD);
    }
  });

  test('a value that was replaced on its way is not shown as the current one', async () => {
    await store('late', { a: 'outdated' });
    await openSecret('late');
    const { answer } = await holdAnswer('GET', /key=a/);
    await button('Reveal a').click();
    const { deliver } = await answer;
    await see((await store('late', { a: 'current' })).version);
    await deliver();
    await page.locator('[aria-busy=true]').waitFor({ state: 'detached' });
    expect(await page.content()).not.toContain('outdated');
    await button('Reveal a').click();
    expect(await page.locator('pre').innerText()).toBe('current');
  });

  test('what the eye would miss in a value is spelled out', async () => {
    const cases = [
      ['plain', 'pä ss\tword', '11 bytes'],
      ['newline', 'a\n', '2 bytes, ends with a newline'],
      ['crlf', 'a\r\nb', '4 bytes, has CRLF line ends'],
      ['padded', ' a', '2 bytes, starts or ends with a space'],
      ['bom', '\uFEFFa', '4 bytes, has invisible characters'],
      ['reversed', 'a\u202Ebc', '6 bytes, has invisible characters'],
      ['control', '\0\x01', 'Binary, 2 bytes'],
    ];
    await store('odd', Object.fromEntries(cases));
    await openSecret('odd');
    for (const [key, , summary] of cases) {
      await button(`Reveal ${key}`).click();
      expect(await button(`Download ${key}`).locator('..').locator('span').innerText()).toBe(summary);
    }
    await button('Copy control').click();
    await see('This value is not text');
  });

  test('an open history reads the token again only for a new version', async () => {
    await store('watched', { a: '1' });
    await openSecret('watched');
    await page.getByText('History').click();
    await see('No earlier version');
    for (let refresh = 0; refresh < 3; refresh++) await page.waitForResponse(/\/details/);
    expect(requests.filter((url) => url.includes('/history'))).toHaveLength(1);
    await store('watched', { a: '2' });
    await button('Roll back').waitFor();
  });
});

describe('editing', () => {
  test('a new secret takes typed, generated, uploaded and pasted values', async () => {
    const bytes = Buffer.from([0, 255, 13, 10, 128]);
    await open('secrets');
    await button('New secret').click();
    await field('Path').fill('orders/db');
    await field('Key').fill('typed');
    await field('Value').fill('two\nlines');
    await button('Add a key').click();
    await field('Key').last().fill('generated');
    await button('Generate').last().click();
    await button('Add a key').click();
    const [chooser] = await Promise.all([
      page.waitForEvent('filechooser'),
      button('Upload a file').last().click(),
    ]);
    await chooser.setFiles({ name: 'store.p12', mimeType: 'application/octet-stream', buffer: bytes });
    await button('Paste a .env').click();
    await field('Contents of a .env file').fill('A=1\nA=2');
    await button('Turn into keys').click();
    await see('line 2');
    await field('Contents of a .env file').fill('# note\nexport PIN=0123 # door\n__proto__="a b"');
    await see('starts a comment');
    await button('Create').click();
    await see('already exists');
    await field('Path').fill('orders/new');
    await confirm('Create');

    expect(await stored('orders/new')).toEqual({
      typed: 'two\nlines',
      generated: expect.stringMatching(/^\w{32}$/),
      'store.p12': bytes.toString('latin1'),
      PIN: '0123',
      ['__proto__']: 'a b',
    });
    await button('Reveal store.p12').click();
    await see('Binary, 5 bytes');
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      button('Download store.p12').click(),
    ]);
    expect(await buffer(await download.createReadStream())).toEqual(bytes);
  });

  test('one key is edited or removed alone, and a rollback undoes it', async () => {
    await store('edited', { a: '1', b: 'admin123', c: '3' });
    await openSecret('edited');
    await button('Remove c').click();
    await confirm('Remove');
    await button('Remove c').waitFor({ state: 'detached' });
    await button('Edit a').click();
    await field('Value').fill('2');
    await confirm('Save');
    expect(await stored('edited')).toEqual({ a: '2', b: 'admin123' });

    await page.getByText('History').click();
    await button('Roll back').click();
    await confirm('Roll back');
    expect(await stored('edited')).toEqual({ a: '1', b: 'admin123' });
  });

  test.each([
    ['changed', (path) => store(path, { b: 'theirs' }), { a: 'mine', b: 'theirs' }],
    ['deleted', (path) => admin.api.deleteSecret(path), { a: 'mine' }],
  ])(
    'editing a secret that someone %s is a conflict that keeps the input',
    async (path, interfere, result) => {
      await store(path, { a: 'first' });
      await openSecret(path);
      await button('Edit a').click();
      await field('Value').fill('mine');
      const { version } = await interfere(path);
      // The page learns of the other change before the user saves.
      await see(path === 'deleted' ? 'There is no secret' : version);
      await button('Save').click();
      await see(`Conflict: someone ${path} this secret`);
      expect((await admin.api.history(path)).versions[0].version).toBe(version);
      expect(await field('Value').inputValue()).toBe('mine');
      await page.getByLabel(OVERRULE).check();
      await confirm('Save anyway');
      expect(await stored(path)).toEqual(result);
    },
  );

  test('delete shows what depends on the secret and asks for its name', async () => {
    await store('orders/doomed', { a: '1' });
    const spec = { parentRef: sandbox.parentRef, path: 'orders/doomed', secretName: 'needy-secret' };
    const metadata = { namespace: 'orders', name: 'needy' };
    await sandbox.kube.create(hsmSecrets, { metadata, spec });
    await openSecret('orders/doomed');
    await button('Delete').click();
    await see('Secret needy-secret', dialog());
    await field('Type the path to confirm').fill('orders/doom');
    expect(await button('Delete', dialog()).isDisabled()).toBe(true);
    await field('Type the path to confirm').fill('orders/doomed');
    await confirm('Delete');
    await expect(stored('orders/doomed')).rejects.toMatchObject({ code: 'secret_not_found' });
    await sandbox.kube.delete(hsmSecrets, metadata);
  });

  test('a pasted .env says which values it replaces, and Enter in a key saves nothing', async () => {
    await store('pasted', { a: '1', b: '2' });
    await openSecret('pasted');
    await button('Add keys').click();
    await field('Key').fill('a');
    await field('Key').press('Enter');
    await page.keyboard.type('typed');
    await button('Paste a .env').click();
    await field('Contents of a .env file').fill('b=\nc=3');
    await see('This replaces the current value of b.');
    await confirm('Save an empty value');
    expect(await stored('pasted')).toEqual({ a: 'typed', b: '', c: '3' });
  });

  test('a repeated click or Enter does not overrule a conflict', async () => {
    await store('hasty', { a: 'first' });
    await openSecret('hasty');
    await button('Edit a').click();
    await field('Value').fill('mine');
    await store('hasty', { a: 'theirs' });
    await button('Save').click();
    await see('Conflict');
    expect(await button('Save anyway').isDisabled()).toBe(true);

    // Each conflict is agreed to by itself.
    await store('hasty', { a: 'theirs again' });
    await page.getByLabel(OVERRULE).check();
    await button('Save anyway').click();
    await page.getByRole('checkbox', { checked: false }).waitFor();
    expect(await stored('hasty')).toEqual({ a: 'theirs again' });
  });

  test('the second click of a double click confirms nothing', async () => {
    await store('twice', { a: '1', b: '2' });
    await openSecret('twice');
    await button('Remove a').click();
    await button('Remove', dialog()).dispatchEvent('click', { detail: 2 });
    await confirm('Cancel');
    expect(await stored('twice')).toEqual({ a: '1', b: '2' });
  });

  test('removing a key that has become the last does not delete the secret', async () => {
    await store('last', { a: '1', b: '2' });
    await openSecret('last');
    await button('Remove a').click();
    await store('last', { a: '1' });
    await button('Remove', dialog()).click();
    await page.getByLabel(OVERRULE).check();
    await button('Remove anyway').click();
    await see('is now the only key');
    expect(await stored('last')).toEqual({ a: '1' });
  });

  test('a dialog stays until its save is answered, and a lost answer is not called a failure', async () => {
    await store('unanswered', { a: 'first' });
    await openSecret('unanswered');
    await button('Edit a').click();
    await field('Value').fill('mine');
    const { answer } = await holdAnswer('PATCH', /unanswered/);
    await button('Save').click();
    const { lose } = await answer;
    for (let press = 0; press < 3; press++) await page.keyboard.press('Escape');
    await lose();
    await see('may have been made');
    expect(await field('Value').inputValue()).toBe('mine');
    await button('Save').click();
    await see('perhaps by your last try');
    expect(await stored('unanswered')).toEqual({ a: 'mine' });
  });

  test('no typed value is offered to a spelling or suggestion service', async () => {
    await openSecret('orders/db');
    await button('Edit password').click();
    const settings = (box) => [box.spellcheck, box.writingSuggestions, box.autocomplete];
    expect(await field('Value').evaluate(settings)).toEqual([false, 'false', 'off']);
  });
});
