// The binary in $BINARY, as one process or as a team of them on Postgres and NATS.
import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, nats, newFolder, postgres, run, start } from '../deployment/backing.mjs';
import { startProxy } from './proxy.mjs';

assert.ok(process.env.BINARY, 'Set BINARY to the path of chancery.');
const BINARY = resolve(process.env.BINARY);
const REPLICAS = { gateway: 2, directory: 2, audit: 2, cases: 2, tasks: 2, query: 2, weather: 2, intake: 2, workspace: 1 };

export const lines = (text) => text.trim().split('\n').map((line) => JSON.parse(line));

export async function eventually(check, seconds = 90, pause = 200) {
  for (const deadline = Date.now() + seconds * 1000; ; await sleep(pause)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

async function ask(url, options) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(60_000) });
  const text = await response.text();
  if (!response.ok) throw new Error(`HTTP ${response.status}: ${text}`);
  return JSON.parse(text);
}

/** One `chancery serve`, which keeps its ports and its data folder. `wrapper` goes before each command. */
export async function server({ name, settings = {}, data = newFolder(), wrapper = [] } = {}) {
  const [http, grpc, metrics] = [await freePort(), await freePort(), await freePort()].map((port) => `127.0.0.1:${port}`);
  const env = () => ({ PATH: process.env.PATH, CHANCERY_DATA: data, CHANCERY_SEARCH__EMBEDDINGS: 'none', ...settings });
  function command(args) {
    const [file, ...words] = [...wrapper, BINARY, ...args];
    return [file, words, { env: env(), maxBuffer: 1 << 28 }];
  }
  return {
    name,
    http,
    grpc,
    cli: (...args) => run(...command(args)),
    metrics: async () => (await fetch(`http://${metrics}/metrics`)).text(),
    async start() {
      const names = name ? [name] : [];
      this.program = start(...command(['serve', ...names, '--listen', http, '--grpc-listen', grpc, '--metrics-listen', metrics]));
      await this.program.until(async () => assert.ok((await fetch(`http://${http}/readyz`)).ok), 90);
      return this;
    },
    stop(signal) {
      return this.program.stop(signal);
    },
    async call(token, tool, args = {}, headers = {}) {
      const { result, error } = await ask(`http://${http}/mcp`, {
        method: 'POST',
        headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', 'mcp-protocol-version': '2025-11-25', ...headers },
        body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: tool, arguments: args } }),
      });
      if (error || result.isError) throw new Error(`${tool}: ${error?.message ?? result.content[0].text}`);
      return result.structuredContent;
    },
    upload: (link, filename, body) => ask(`http://${http}${new URL(link).pathname}?filename=${filename}`, { method: 'PUT', body }),
    download: async (link) => (await fetch(`http://${http}${new URL(link).pathname}`)).text(),
  };
}

/** Gives their token. */
export async function hire(host, role) {
  await host.cli('user', 'add', `${role}@firm.example`, '--role', role);
  return host.cli('token', 'create', `${role}@firm.example`);
}

/** `replicas` overrides how many processes a service has. */
export async function team({ replicas, settings: own, hasPostgresProxy = false } = {}) {
  const backing = { postgres: await postgres({ args: ['-c', 'max_connections=400'] }), nats: await natsOn(await freePort()) };
  if (hasPostgresProxy) backing.postgresProxy = await startProxy(backing.postgres.url);
  const settings = {
    CHANCERY_DATABASE_URL: (backing.postgresProxy ?? backing.postgres).url,
    CHANCERY_NATS_URL: backing.nats.url,
    CHANCERY_INTERNAL_KEY: 'the key by which these processes know each other',
    ...own,
  };
  const servers = [];
  const named = (name) => servers.filter((it) => it.name === name);
  for (const [name, count] of Object.entries({ ...REPLICAS, ...replicas })) {
    const data = newFolder();
    for (let made = 0; made < count; made++) servers.push(await server({ name, settings, data: name === 'intake' ? data : newFolder() }));
    if (count && name !== 'gateway') settings[`CHANCERY_SERVICES__${name.toUpperCase()}`] = named(name).map((it) => `http://${it.grpc}`).join();
  }
  await Promise.all(servers.map((it) => it.start()));
  const { cli } = await server({ settings });
  return { backing, servers, named, cli };
}

/** Runs `action` while `program` is stopped, as if its machine were lost. */
export async function runWhileFrozen(program, action) {
  program.child.kill('SIGSTOP');
  try {
    return await action();
  } finally {
    program.child.kill('SIGCONT');
  }
}

async function natsOn(port, store = newFolder()) {
  const program = await nats({ port, args: ['--jetstream', '--store_dir', store] });
  return Object.assign(program, { again: () => natsOn(port, store), emptied: () => natsOn(port) });
}

export const ONE_EACH = Object.fromEntries(Object.keys(REPLICAS).map((name) => [name, 1]));
