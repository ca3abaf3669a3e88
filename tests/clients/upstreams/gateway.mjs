// The binary in $BINARY with upstreams behind it, and ways to call it.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { listen, newFolder, run } from '../sign_in/firm.mjs';

export { listen, newFolder, run };
export const { BINARY } = process.env;
export const [OLD, NEW] = ['2025-11-25', '2026-07-28'];
export const PARTNER = 'partner@firm.example';
export const env = { ...process.env, CHANCERY_SEARCH__EMBEDDINGS: 'none' };
export const here = (name) => join(import.meta.dirname, name);
export const text = (result) => result.content.map((it) => it.text).join('');

const endings = [];
after(() => Promise.all(endings.map((end) => end())));

/** A program that ends with the test file. */
export function launch(program, args, options) {
  const child = spawn(program, args, options);
  const closed = once(child, 'exit');
  child.end = (signal) => (child.kill(signal), closed);
  endings.push(() => child.end('SIGKILL'));
  return child;
}

export async function freePort() {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), 'close');
  return port;
}

/** Tries until `check` stops throwing. */
export async function eventually(check) {
  for (const deadline = Date.now() + 25_000; ; await sleep(100)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export function assertFails(result, pattern) {
  assert.equal(result.isError, true, inspect(result, { depth: 5 }));
  assert.match(text(result), pattern);
}

export function toml(value) {
  if (Array.isArray(value) || typeof value !== 'object') return JSON.stringify(value);
  return `{ ${Object.entries(value).map(([key, it]) => `"${key}" = ${toml(it)}`).join(', ')} }`;
}

/** An official client, speaking that revision. */
export async function connect(transport, revision, capabilities = {}) {
  const versionNegotiation = revision === NEW ? { mode: { pin: NEW } } : undefined;
  const client = new Client({ name: 'test', version: '1' }, { capabilities, versionNegotiation });
  await client.connect(transport);
  endings.push(() => client.close());
  return Object.assign(client, {
    call: (name, args = {}, options) => client.callTool({ name, arguments: args }, options),
    tools: async () => (await client.listTools(undefined, { cacheMode: 'refresh' })).tools,
    names: async (prefix = '') => (await client.tools()).map((it) => it.name).filter((it) => it.startsWith(prefix)).toSorted(),
  });
}

export class Gateway {
  data = newFolder();

  /** `upstreams` is the `[upstreams]` table. */
  static async serve(upstreams, variables = {}) {
    const gateway = Object.assign(new Gateway(), { variables });
    await gateway.cli('user', 'add', PARTNER, '--role', 'partner');
    gateway.token = await gateway.cli('token', 'create', PARTNER);
    writeFileSync(join(gateway.data, 'chancery.toml'), `rate_limit = 0\nupstreams = ${toml(upstreams)}\n`);
    return gateway.start();
  }

  async start() {
    this.child = launch(BINARY, ['serve', '--json', '--listen', '127.0.0.1:0', '--data', this.data], { env: { ...env, ...this.variables } });
    this.log = '';
    this.child.stderr.on('data', (part) => (this.log += part));
    const line = await new Promise((resolve, reject) => {
      createInterface(this.child.stdout).once('line', resolve);
      this.child.on('close', (code) => reject(new Error(`exit code ${code}: ${this.log}`)));
    });
    this.url = JSON.parse(line).mcp;
    return this;
  }

  async cli(...args) {
    return (await run(BINARY, [...args, '--data', this.data], { env })).stdout.trim();
  }

  client({ revision = NEW, token = this.token, path = '', capabilities } = {}) {
    const requestInit = { headers: { authorization: `Bearer ${token}` } };
    return connect(new StreamableHTTPClientTransport(new URL(this.url + path), { requestInit }), revision, capabilities);
  }

  async events() {
    return (await this.cli('audit', 'export')).split('\n').map((line) => JSON.parse(line));
  }
}

/** The settings for backend.mjs as a child of the gateway. */
export const overStdio = (revision) => ({ command: [process.execPath, here('backend.mjs'), revision] });

/** Starts backend.mjs on HTTP. */
export async function httpBackend(revision, wantedPort = 0) {
  const child = launch(process.execPath, [here('backend.mjs'), revision, wantedPort], { stdio: ['ignore', 'pipe', 'inherit'] });
  const [port] = await once(createInterface(child.stdout), 'line');
  return Object.assign(child, { port, mcp: `http://127.0.0.1:${port}/mcp` });
}
