import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { hsmSecrets } from '@hsm/api/resources/hsm-secret';
import { serviceAccounts } from '@hsm/runtime/kube/kinds';
import { eventually } from '@hsm/testkit/eventually';
import { builtPrograms } from '@hsm/testkit/repository';
import { modelCard } from '@hsm/testkit/tokens/card-model';
import { createToken } from '@hsm/testkit/tokens/soft-token';
import { beforeAll, describe, expect, test } from '@jest/globals';
import axe from 'axe-core';
import { pasteToken } from '../clients/console-browser.ts';
import { createUser } from '../clients/rest-users.ts';
import {
  admin,
  button,
  confirm,
  dialog,
  field,
  open,
  openSecret,
  page,
  requests,
  sandbox,
  see,
  setUpConsole,
  store,
  stored,
  visit,
} from './testing/console-tab.ts';

const PASSWORD = 'tr0ub4dor-and-3';

const valueReads = () => requests.filter((url) => /\/hsm\/secrets\/[^/]+$/.test(new URL(url).pathname));

setUpConsole({
  nodes: 2,
  token: async (folder, node) => modelCard(await createToken(folder), { serial: `CARD000${node}` }),
});
beforeAll(async () => {
  await store('orders/db', { password: PASSWORD, user: 'orders' }, { description: 'The orders database' });
  await store('billing/api', { key: 'k' });
  await sandbox.createNamespace('orders');
  for (const [name, path] of [
    ['db', 'orders/db'],
    ['stray', 'billing/api'],
  ]) {
    const spec = { parentRef: sandbox.parentRef, path };
    await sandbox.kube.create(hsmSecrets, { metadata: { namespace: 'orders', name }, spec });
  }
});

describe('signing in', () => {
  test('a link from kubectl hsm ui works once and leaves the address', async () => {
    const env = { ...process.env, KUBECONFIG: sandbox.kubeconfigPath };
    const ui = spawn(process.execPath, [builtPrograms['kubectl-hsm'], 'ui', '--no-browser'], { env });
    try {
      const [link] = /http\S+/.exec(await once(ui.stdout, 'data'));
      await visit(link);
      await see('All tokens agree');
      expect(page.url()).not.toContain('code');
      await page.goto('about:blank');
      await page.goto(link);
      await see('This link has been used');
    } finally {
      ui.kill();
    }
  });

  test('a pasted token stays in memory, and nothing leaves the origin', async () => {
    const { apiUrl } = sandbox.operators[0];
    const response = await visit(apiUrl);
    expect(response.headers()['content-security-policy']).toMatch(/^default-src 'none'; script-src 'self';/);
    await pasteToken(page, 'wrong');
    await see('does not accept that token');
    await pasteToken(page, admin.token);
    await see('All tokens agree');

    expect(await page.context().storageState({ indexedDB: true })).toEqual({ cookies: [], origins: [] });
    expect(await page.evaluate('sessionStorage.length')).toBe(0);
    expect(requests.filter((url) => !url.startsWith(apiUrl) || url.includes(admin.token))).toEqual([]);
    await page.reload();
    await button('Sign in').waitFor();
  });

  test('an expired session asks for a token and keeps what was typed', async () => {
    const user = await createUser(sandbox, { role: 'editor' });
    await open('secrets', { user });
    await button('New secret').click();
    await field('Path').fill('half/typed');
    await sandbox.kube.delete(serviceAccounts, { namespace: sandbox.namespace, name: user.name });
    await see('Your session has expired');
    await pasteToken(page, await sandbox.serviceAccountToken(sandbox.namespace, user.name));
    await page.getByText('Your session has expired').waitFor({ state: 'detached' });
    expect(await field('Path').inputValue()).toBe('half/typed');
  });
});

describe('the overview', () => {
  test('shows tokens and what is not Ready with its fix, and follows an unplug by itself', async () => {
    await open();
    await see('AccessDenied');
    await see('Add this rule to spec.access');
    const card = page.getByRole('article').filter({ hasText: 'node-2' });
    expect(await card.innerText()).toMatch(/Ready[^]*Role\s+(Primary|Standby)\s+PIN tries\s+All left/);
    expect(Number(await card.getByRole('meter').getAttribute('aria-valuenow'))).toBeGreaterThan(0);
    await sandbox.nodes[1].unplug();
    await see('is not available');
    await see('Not every token can be compared');
    await sandbox.nodes[1].plug();
    await see('All tokens agree');
  });

  test('offline, it keeps the last state but does not vouch for it', async () => {
    await open();
    await see('All tokens agree');
    await page.context().setOffline(true);
    await see('Offline.');
    expect(await page.getByRole('heading', { level: 1 }).innerText()).toBe('The current state is unknown');
    expect(await page.getByRole('article').count()).toBe(2);
    await page.context().setOffline(false);
    await see('needs attention');
  });
});

describe('secrets', () => {
  test('search, choose and reveal work by keyboard, and a value is fetched only then', async () => {
    await open('secrets');
    await see('billing/api');
    await page.keyboard.press('/');
    await page.keyboard.type('ord DB');
    await see('1 of ');
    await page.keyboard.press('ArrowDown');
    await page.keyboard.press('Enter');
    await see('HSMSecret, Secret db', page.getByRole('region', { name: 'Used by' }));
    expect(await page.getByRole('region', { name: 'Tokens' }).getByText('Current').count()).toBe(2);
    expect(valueReads()).toEqual([]);

    await eventually(async () => {
      await page.keyboard.press('Tab');
      return (await page.locator(':focus').getAttribute('aria-label')) === 'Reveal password';
    });
    await page.keyboard.press('Enter');
    await see(PASSWORD);
    expect(valueReads()).toEqual([expect.stringContaining('key=password')]);
    await page.keyboard.press('Enter');
    await page.getByText(PASSWORD).waitFor({ state: 'detached' });
  });
});

describe('roles', () => {
  test('a viewer sees names, and no way to read or change anything', async () => {
    await openSecret('orders/db', { user: await createUser(sandbox, { role: 'viewer' }) });
    await see('Your role shows names, not values');
    await page.getByText('History').click();
    await see('No earlier version');
    expect(await page.getByRole('button').allInnerTexts()).toEqual(['Sign out']);
  });

  test("a tenant sees its namespace's paths and no tokens, until its role is withdrawn", async () => {
    const user = await createUser(sandbox, { role: 'editor', namespace: 'orders' });
    await open('', { user });
    await see('Tokens are not shown');
    await page.getByRole('link', { name: 'Secrets' }).click();
    await see('orders/db');
    expect(await page.getByText('billing/api').count()).toBe(0);
    expect(await button('New secret').count()).toBe(0);
    await user.unbind();
    await see('needs a role');
    expect(await page.getByText('orders/db').count()).toBe(0);
  });

  test('someone with no role is told what to ask for', async () => {
    const user = await createUser(sandbox);
    await open('', { user });
    expect(await page.getByRole('main').innerText()).toContain(
      `viewer, editor or admin role to ${user.username}`,
    );
  });
});

test.each([
  ['light', 1280],
  ['dark', 1280],
  ['light', 360],
])('in %s at %d pixels, every screen fits and passes axe', async (colorScheme, width) => {
  async function expectAccessible() {
    const { violations } = await page.evaluate('axe.run()');
    expect(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`))).toEqual([]);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(width);
  }
  await visit(sandbox.operators[0].apiUrl, { colorScheme, viewport: { width, height: 800 } });
  await page.evaluate(axe.source);
  await expectAccessible();
  await pasteToken(page, admin.token);
  await see('AccessDenied');
  await expectAccessible();
  await page.getByRole('link', { name: 'Secrets' }).click();
  await see('orders/db');
  await expectAccessible();
  await page.getByRole('link', { name: /^orders\/db/ }).click();
  await button('Reveal password').click();
  await page.getByText('History').click();
  await Promise.all([see(PASSWORD), see('No earlier version')]);
  await expectAccessible();
  for (const opener of ['Add keys', 'Delete']) {
    await button(opener).click();
    await dialog().waitFor();
    await expectAccessible();
    await page.keyboard.press('Escape');
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    expect(await page.locator(':focus').innerText()).toBe(opener);
  }
});

const holding = (count) => eventually(async () => (await admin.api.health()).active_nodes === count);

test('a stale copy is flagged, and an administrator can keep it', async () => {
  await store('stale', { a: 'older' });
  await sandbox.nodes[1].unplug();
  await holding(1);
  const { missed } = await store('stale', { a: 'newer' });
  await sandbox.nodes[0].unplug();
  await holding(0);
  await sandbox.nodes[1].plug();
  await holding(1);

  await openSecret('stale');
  await see('which is away');
  await button(`Keep the copy on ${missed[0].token}`).click();
  await confirm('Keep this copy');
  await sandbox.nodes[0].plug();
  await holding(2);
  expect(await stored('stale')).toEqual({ a: 'older' });
});

test('keeping a copy that is a deletion says that it deletes the secret', async () => {
  const [first, second] = sandbox.nodes;
  async function swap(leaving, arriving) {
    await leaving.unplug();
    await holding(0);
    await arriving.plug();
    await holding(1);
  }
  await store('revived', { a: 'older' });
  await first.unplug();
  await holding(1);
  const { tokens } = await admin.api.deleteSecret('revived');
  await swap(second, first);
  await store('revived', { a: 'newer' });
  await swap(first, second);

  await openSecret('revived');
  await see('deleted there');
  await button(`Keep the copy on ${tokens[0]}`).click();
  await see('deletes it from every token');
  await confirm('Cancel');
  await first.plug();
  await holding(2);
  expect(await stored('revived')).toEqual({ a: 'newer' });
});

test('a token that is not trusted is approved from the overview', async () => {
  const { tokens } = (await admin.api.devices()).devices[0];
  const { serial } = tokens.find(({ node }) => node === 'node-2');
  await admin.api.actOnToken(serial, 'forget');
  await open();
  await button(`Approve ${serial}`).click();
  await confirm('Approve');
  await see('All tokens agree');
  expect((await admin.api.tokenAvailability()).devices[serial]).toBe(true);
});
