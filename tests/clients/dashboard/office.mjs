// A server in a folder of its own, and people who use it in headless Chromium.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after, afterEach } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { chromium } from 'playwright-core';

const { BINARY, CHROMIUM } = process.env;
assert(BINARY, 'Set BINARY to the path of chancery.');
const env = { ...process.env, CHANCERY_SEARCH__EMBEDDINGS: 'none' };
/** Pages whose requests a test aborts, and which may therefore log network errors. */
const interceptedPages = new WeakSet();

/** Every test of the file then fails on a script error, a console error or a page without the policy. */
export async function openOffice(...flags) {
  const executablePath = CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
  const browser = await chromium.launch({ executablePath, args: ['--disable-background-networking', '--disable-component-update', '--disable-gpu'] });
  const data = mkdtempSync(join(tmpdir(), 'chancery-dashboard-'));
  const server = spawn(BINARY, ['serve', ...flags, '--json', '--listen', '127.0.0.1:0', '--data', data], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const [ended, faults] = [once(server, 'exit'), []];
  afterEach(() => assert.deepEqual(faults.splice(0), []));
  after(async () => {
    await browser.close();
    server.kill();
    await ended;
    rmSync(data, { recursive: true });
  });
  const [line] = await Promise.race([once(createInterface(server.stdout), 'line'), ended]);
  const origin = JSON.parse(line)?.http ?? assert.fail('The server did not start.');

  /** A page in a browser profile of its own. */
  async function visitor(address) {
    const context = await browser.newContext({ baseURL: `${origin}/dashboard/`, viewport: { width: 1360, height: 900 } });
    context.setDefaultTimeout(15000);
    context.on('weberror', (it) => faults.push(it.error().stack));
    context.on('dialog', (it) => (['confirm', 'beforeunload'].includes(it.type()) || faults.push(`A script said ${it.message()}`), it.accept()));
    context.on('console', (it) => {
      // Chromium logs each refusal, and the tests ask for those.
      const isInjected = interceptedPages.has(it.page()) && /net::ERR_|Failed to fetch|htmx:\w+$/.test(it.text());
      if (it.type() === 'error' && !isInjected && !/status of 4\d\d/.test(it.text())) faults.push(`${it.page()?.url()}: ${it.text()}`);
    });
    context.on('response', (it) => {
      const { 'content-type': type = '', 'content-security-policy': policy = '' } = it.headers();
      const isStrict = policy.includes("default-src 'none'") && !policy.includes('unsafe');
      if (it.url().startsWith(origin) && type.startsWith('text/html') && !isStrict) faults.push(`${it.url()} has the policy "${policy}"`);
      if (it.status() === 404 && it.url().includes('/assets/')) faults.push(`${it.url()} is missing`);
    });
    const page = await context.newPage();
    await page.goto(address);
    return page;
  }

  const link = (email) => execFileSync(BINARY, ['dashboard', '--data', data, ...(email ? ['--user', email] : [])], { env, encoding: 'utf8', stdio: 'pipe' });
  /** Signs in on `page` if given, and otherwise in a new browser profile. */
  async function signIn(email, page) {
    const url = link(email).trim();
    if (page) await page.goto(url);
    else page = await visitor(url);
    await loads(page, () => button(page, 'Sign in').click());
    return page;
  }
  return { origin, visitor, signIn };
}

export const button = (within, name) => within.getByRole('button', { name, exact: true });
export const link = (within, name) => within.getByRole('link', { name, exact: true }).first();
export const dialog = (page) => page.locator('dialog[open]');
export const sees = (page, text, within = 'main') => page.locator(within).getByText(text).filter({ visible: true }).first().waitFor();
export const file = (name, text) => ({ name, mimeType: 'application/octet-stream', buffer: Buffer.from(text) });

/** Does something that loads a page, and fails with the page's own words if it is refused. */
export async function loads(page, act) {
  await page.locator('.toast').evaluateAll((notices) => notices.forEach((it) => it.remove()));
  const loaded = page.waitForEvent('load');
  const refusal = page.locator('.toast.bad').textContent().catch(() => loaded);
  const [outcome] = await Promise.all([Promise.race([loaded, refusal]), act()]);
  if (outcome !== page) assert.fail(outcome);
}
export const follow = (page, name) => loads(page, () => link(page, name).click());
export const press = (page, key) => loads(page, () => page.keyboard.press(key));

/** Fills the form that has the button, by its fields' names, and clicks the button. */
export async function fill(page, name, fields = {}) {
  const within = (await dialog(page).count()) ? dialog(page) : page;
  const form = within.locator('form', { has: button(page, name) }).first();
  for (const [key, value] of Object.entries(fields)) {
    const field = form.locator(`[name="${key}"]:not([type=hidden])`);
    if (typeof value === 'boolean') await field.setChecked(value);
    else if (await field.evaluate((it) => it.matches('select'))) await field.selectOption(value);
    else await field.fill(value);
  }
  await button(form, name).first().click();
}
export const submit = (page, name, fields) => loads(page, () => fill(page, name, fields));

/** Opens a dialog by its button, and submits it. */
export async function create(page, opener, name, fields) {
  await button(page, opener).click();
  await submit(page, name, fields);
}

/** What the dialog offers to copy. Closes it. */
export async function copied(page) {
  const text = await dialog(page).locator('.copy > :first-child').first().inputValue();
  await loads(page, () => button(page, 'Done').click());
  return text;
}

/** Gives what the page says of each file. */
export async function upload(page, ...files) {
  const before = await page.locator('.uploads li').count();
  await page.locator('.drop input').setInputFiles(files);
  await page.locator('.uploads .badge').nth(before + files.length - 1).waitFor();
  return (await page.locator('.uploads .badge').allTextContents()).slice(before);
}

/** Follows the dashboard's links, one for each record and each set of filters, and gives each page's HTML by its address. */
export async function crawl(page, starts) {
  const [queue, pages] = [new Map(starts.map((it) => [it, it])), new Map()];
  for (const address of queue.values()) {
    const response = await page.request.get(address);
    assert.equal(response.status(), 200, address);
    pages.set(address, await response.text());
    for (const [, href] of pages.get(address).matchAll(/<a [^>]*href="(\/dashboard(?!\/audit\/(?:export|checkpoint))[^"]*)"/g)) {
      const next = href.replace(/&(amp|#38);/g, '&');
      const filters = next.replace(/=[^&]*/g, '');
      if (!queue.has(filters)) queue.set(filters, next);
    }
  }
  return pages;
}

export const getField = (page, name) => page.locator(`main [name="${name}"]:not([type=hidden])`).first();
export const createInvoice = (number, recipient) =>
  file(`invoice-${number}.txt`, `Supplier ${number} Inc\n5 Mill Road\n\nINVOICE\nInvoice No: ${number}\nDate: March 3, 2026\n\nBill to: ${recipient}\n\nPaper\nTotal $100.00\n`);

export async function waitUntil(description, predicate) {
  for (const deadline = Date.now() + 30000; !(await predicate()); await sleep(100)) assert(Date.now() < deadline, `Timed out waiting until ${description}.`);
}

const getCsrfToken = (page) => page.locator('body').getAttribute('data-csrf');
export const fetchText = async (page, url) => (await page.request.get(url)).text();

/** Calls a tool as the page's user, without navigating, and returns its result. */
export async function callTool(page, tool, toolArguments = {}) {
  const fields = Object.entries(toolArguments).map(([name, value]) => [`argument.${name}`, value]);
  const html = await (await page.request.post('tools', { form: { csrf: await getCsrfToken(page), tool, ...Object.fromEntries(fields) } })).text();
  assert.match(html, /OK in/);
  return JSON.parse(html.match(/<pre>(.*)<\/pre>/s)[1].replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code)));
}

/** Calls a write RPC as the page's user, without navigating. */
export async function postForm(page, action, fields) {
  const response = await page.request.post(`do/${action}`, { form: { csrf: await getCsrfToken(page), ...fields }, headers: { 'hx-request': 'true' } });
  assert(response.ok(), await response.text());
}

/** Uploads a document as the page's user, without navigating, and returns its id. */
export async function putDocument(page, { name, buffer }, params = {}) {
  const response = await page.request.put('upload', { params: { filename: name, ...params }, data: buffer, headers: { 'x-csrf': await getCsrfToken(page) } });
  assert(response.ok(), await response.text());
  return (await response.json()).document_id;
}

export function interceptRequests(page, pattern, handler, options) {
  interceptedPages.add(page);
  return page.route(pattern, handler, options);
}

/** The server executes the next POST to `path`, but the connection breaks before its response. Resolves to an object that receives that response's `text`. */
export async function dropNextResponse(page, path) {
  const dropped = {};
  const dropResponse = async (route) => {
    dropped.text = await (await route.fetch()).text();
    await route.abort('connectionreset');
  };
  await interceptRequests(page, `**/dashboard/${path}`, dropResponse, { times: 1 });
  return dropped;
}
