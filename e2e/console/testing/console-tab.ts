import type { SecretMetadata } from '@hsm/api/rest/secret-schemas';
import { type Sandbox, type SandboxOptions, startSandbox } from '@hsm/testkit/sandbox/sandbox';
import type { SoftToken } from '@hsm/testkit/tokens/soft-token';
import { afterAll, afterEach, beforeAll } from '@jest/globals';
import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { launchChromium, newTab, pasteToken } from '../../clients/console-browser.ts';
import { createUser } from '../../clients/rest-users.ts';

type User = Awaited<ReturnType<typeof createUser>>;
type TabOptions = BrowserContextOptions & { user?: User };

export let sandbox: Sandbox;
export let admin: User;
/** The tab that the running test opened, and the addresses that it has fetched. */
export let page: Page;
export let requests: string[];
let browser: Browser;
let faults: string[];

/** Gives a test file a sandbox and a browser. A script error or a breach of the page's policy fails its test. */
export function setUpConsole(options: SandboxOptions<SoftToken> = {}): void {
  beforeAll(async () => {
    [sandbox, browser] = [await startSandbox(options), await launchChromium()];
    admin = await createUser(sandbox, { role: 'admin' });
  });
  afterEach(async () => {
    await page.context().close();
    if (faults.length > 0) throw new Error(faults.join('\n'));
  });
  afterAll(() => Promise.all([browser?.close(), sandbox?.stop()]));
}

export async function visit(address: string, options?: BrowserContextOptions) {
  page = await newTab(browser, options);
  [requests, faults] = [[], []];
  page.on('request', (request) => request.method() === 'GET' && requests.push(request.url()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
  return page.goto(address);
}

export async function open(hash = '', { user = admin, ...options }: TabOptions = {}): Promise<void> {
  await visit(`${sandbox.operators[0]?.apiUrl}/web/#/${hash}`, options);
  await pasteToken(page, user.token);
  await button('Sign out').waitFor();
}

export async function openSecret(path: string, options?: TabOptions): Promise<void> {
  await open(`secrets?path=${encodeURIComponent(path)}`, options);
  await page.getByRole('region', { name: 'Keys' }).waitFor();
}

export const button = (name: string, within: Page | Locator = page) =>
  within.getByRole('button', { name, exact: true });
export const field = (name: string) => page.getByRole('textbox', { name, exact: true });
export const dialog = () => page.getByRole('dialog').last();
export const see = (text: string, within: Page | Locator = page) =>
  within.getByText(text).filter({ visible: true }).first().waitFor();

export async function confirm(label: string): Promise<void> {
  await button(label, dialog()).click();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}

/** Lets the next matching request reach the operator, and keeps the answer from the page until the test decides. */
export async function holdAnswer(method: string, address: RegExp) {
  const arrived = Promise.withResolvers<{ deliver(): Promise<void>; lose(): Promise<void> }>();
  let isTaken = false;
  await page.route(address, async (route) => {
    if (isTaken || route.request().method() !== method) return route.fallback();
    isTaken = true;
    const response = await route.fetch();
    arrived.resolve({ deliver: () => route.fulfill({ response }), lose: () => route.abort() });
  });
  return { answer: arrived.promise };
}

export const store = (path: string, data: Record<string, string>, metadata?: SecretMetadata) =>
  admin.api.replaceSecret(path, { data, metadata });

export async function stored(path: string): Promise<Record<string, string>> {
  const { data } = await admin.api.readSecret(path);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));
}
