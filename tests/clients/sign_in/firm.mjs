// A demo firm served by the binary in $BINARY, and a browser to visit it with.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after } from 'node:test';
import { promisify } from 'node:util';

export const ASSISTANT = 'assistant@demo.example';
export const PASSWORD = 'plum ledger harbour';
export const run = (file, args, options) => promisify(execFile)(file, args, { timeout: 30_000, ...options });

const { BINARY } = process.env;
assert.ok(BINARY, 'Set BINARY to the path of chancery.');
const scratch = mkdtempSync(join(tmpdir(), 'chancery-sign-in-'));
const children = [];
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
  rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
});

export const newFolder = () => mkdtempSync(join(scratch, 'folder-'));

/** Gives the port. */
export async function listen(server) {
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return server.address().port;
}

export async function serve(settings = '', variables = {}) {
  const data = newFolder();
  writeFileSync(join(data, 'chancery.toml'), settings);
  const env = { ...process.env, CHANCERY_SEARCH__EMBEDDINGS: 'none', ...variables };
  const child = spawn(BINARY, ['serve', '--demo', '--json', '--listen', '127.0.0.1:0', '--data', data], { env });
  children.push(child);
  let log = '';
  child.stderr.on('data', (text) => (log += text));
  const addresses = await new Promise((resolve, reject) => {
    createInterface(child.stdout).once('line', (line) => resolve(JSON.parse(line)));
    child.on('error', reject).on('close', (code) => reject(new Error(`exit code ${code}: ${log}`)));
  });
  after(() => child.kill());

  const cli = async (...args) => (await run(BINARY, [...args, '--data', data], { env })).stdout.trim();
  const invite = async (email) => addresses.http + new URL(await cli('user', 'invite', email)).pathname;
  return {
    ...addresses,
    cli,
    invite,
    /** Gives them PASSWORD, and a browser in which they are signed in. */
    async enrol(email) {
      const browser = new Browser();
      assert.equal((await browser.send(await invite(email), { password: PASSWORD })).status, 303);
      return browser;
    },
    async call(token, name = 'whoami', args = {}, path = '/mcp') {
      const response = await fetch(addresses.http + path, {
        method: 'POST',
        headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', 'mcp-protocol-version': '2025-11-25' },
        body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } }),
      });
      return { status: response.status, headers: response.headers, ...(await response.json()) };
    },
  };
}

const unescaped = (html) => html.replaceAll(/&#(\d+);/g, (_, code) => String.fromCodePoint(code)).replaceAll('&amp;', '&');

export class Browser {
  // One jar for all, since every server here is on one host and cookies ignore ports.
  cookies = new Map();

  /** One request: a POST if there is a form. */
  async send(url, form, headers = {}) {
    const cookie = [...this.cookies].map((pair) => pair.join('=')).join('; ');
    const post = form && { method: 'POST', body: new URLSearchParams(form) };
    const response = await fetch(url, { ...post, redirect: 'manual', headers: { cookie, ...headers } });
    for (const line of response.headers.getSetCookie()) {
      const [, name, value] = line.match(/^([^=]+)=([^;]*)/);
      if (value) this.cookies.set(name, value);
      else this.cookies.delete(name);
    }
    const location = response.headers.get('location');
    return { url, status: response.status, headers: response.headers, text: await response.text(), next: location && new URL(location, url) };
  }

  /** Follows redirects, but not the one back to an app: its address need not be ours to visit. */
  async open(url, form) {
    const page = await this.send(url, form);
    const leaves = new URL(url).pathname === '/oauth/authorize' && page.next?.origin !== new URL(url).origin;
    return page.next && !leaves ? this.open(page.next) : page;
  }

  /** Sends the page's form, with its hidden fields. */
  submit(page, fields) {
    assert.match(page.text, /<form/, `${page.status} from ${page.url}: ${page.text}`);
    const hidden = [...page.text.matchAll(/type="hidden" name="(\w+)" value="([^"]*)"/g)].map(([, name, value]) => [name, unescaped(value)]);
    const action = page.text.match(/<form[^>]* action="([^"]*)"/)?.[1] ?? '';
    return this.open(new URL(unescaped(action), page.url), { ...Object.fromEntries(hidden), ...fields });
  }

  /** Signs in if asked to, agrees, and gives the address that the app is called back at. */
  async consent(url, fields = {}) {
    let page = await this.open(url);
    if (new URL(page.url).pathname === '/sign-in') page = await this.submit(page, { email: ASSISTANT, password: PASSWORD });
    return (await this.submit(page, { decision: 'allow', access: 'write', ...fields })).next;
  }

  async isSignedIn(firm) {
    return (await this.send(`${firm.http}/dashboard`)).status === 200;
  }
}
