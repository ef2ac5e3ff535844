import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';

export function launchChromium(): Promise<Browser> {
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
}

/** A tab with a profile of its own, which may use the clipboard. */
export async function newTab(browser: Browser, options: BrowserContextOptions = {}): Promise<Page> {
  const page = await browser.newPage({ permissions: ['clipboard-read', 'clipboard-write'], ...options });
  page.setDefaultTimeout(60_000);
  return page;
}

export async function pasteToken(page: Page, token: string): Promise<void> {
  const box = page.getByLabel('Token', { exact: true });
  await box.fill(token);
  await box.press('Enter');
}
