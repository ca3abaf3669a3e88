// compose.yaml without an engine. Each container is a process with the file's command and environment,
// a loopback address for its name, and a folder for its root. Each step builds on those before it.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { cpSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { dirname, join } from 'node:path';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';
import { freePort, nats, newFolder, postgres, run, start } from './backing.mjs';
import { BINARY, IMAGE, INVOICE, ROOT, SERVICES } from './chancery.mjs';

const { PATH } = process.env;
const [project, programDirectory] = [newFolder(), newFolder()];
symlinkSync(BINARY, join(programDirectory, 'chancery'));
for (const name of ['compose.yaml', 'deploy']) cpSync(join(ROOT, name), join(project, name), { recursive: true });

async function configure(dotEnv, ...flags) {
  writeFileSync(join(project, '.env'), dotEnv);
  return JSON.parse(await run('docker-compose', [...flags, 'config', '--format', 'json'], { cwd: project, env: { PATH } })).services;
}

// The default model would be fetched from the internet.
const services = await configure('CHANCERY_SEARCH__EMBEDDINGS=none', '--profile', '*');
const address = (name) => `127.77.${process.pid % 250}.${Object.keys(services).indexOf(name) + 1}`;
const ports = { 5432: await freePort(), 4222: await freePort(), 8222: await freePort() };
const origin = `http://${address('gateway')}:7700`;

const [roots, volumes] = [newFolder(), newFolder()];
for (const [name, service] of Object.entries(services)) {
  for (const path of service.tmpfs ?? []) mkdirSync(join(roots, name, path), { recursive: true });
  for (const { type, source, target } of service.volumes) {
    if (type === 'volume') mkdirSync(join(volumes, source), { recursive: true });
    mkdirSync(dirname(join(roots, name, target)), { recursive: true });
    symlinkSync(type === 'volume' ? join(volumes, source) : source, join(roots, name, target));
  }
}
const filesOf = (name) => run('find', [join(roots, name), '-not', '-path', join(roots, name, 'tmp/*')]);
const outsideVolumes = () => Promise.all([...SERVICES, 'admin'].map(filesOf));
const untouched = await outsideVolumes();

const mapped = (name, text) =>
  text
    .replace(/^\//, `${join(roots, name)}/`)
    .replace(/^0\.0\.0\.0/, address(name))
    .replace('http://localhost:7700', origin)
    .replaceAll(/(\w+):(770\d)\b/g, (all, host, port) => (host in services ? `${address(host)}:${port}` : all))
    .replaceAll(/@(?:postgres|nats):(\d+)/g, (_, port) => `@127.0.0.1:${ports[port]}`)
    .replace(/^8222$/, ports[8222]);

/** The arguments of `run` and `start`. */
function container(name, words = [...(services[name].entrypoint ?? IMAGE.entrypoint), ...(services[name].command ?? [])]) {
  const file = { chancery: BINARY, 'chancery-secrets': join(project, 'deploy/secrets.sh') }[words[0]];
  const variables = Object.entries({ ...IMAGE.environment, ...services[name].environment, TMPDIR: '/tmp', HOME: '/data' });
  const env = { PATH: `${programDirectory}:${PATH}`, ...Object.fromEntries(variables.map(([key, value]) => [key, mapped(name, value)])) };
  return [file, words.slice(1).map((word) => mapped(name, word)), { env }];
}

const admin = (...args) => run(...container('admin', ['chancery', ...args]));
const settingsFile = join(volumes, 'chancery-secrets/chancery.toml');
const running = {};
let token;

/** Gives the generated settings. */
async function makeSecrets() {
  await run(...container('secrets'));
  const settings = readFileSync(settingsFile, 'utf8');
  writeFileSync(settingsFile, mapped('secrets', settings));
  return settings;
}

const readPassword = () => readFileSync(mapped('postgres', services.postgres.environment.POSTGRES_PASSWORD_FILE), 'utf8');

/** Runs the role script through the local socket, as the image's entrypoint and `docker compose exec` do. */
function runRoleScript(user, socketDirectory = running.postgres.socketDirectory) {
  const { environment, volumes: mounts } = services.postgres;
  const script = mounts.find(({ target }) => target.startsWith('/docker-entrypoint-initdb.d/')).source;
  const env = { PATH, PGHOST: socketDirectory, PGPORT: ports[5432], POSTGRES_PASSWORD_FILE: mapped('postgres', environment.POSTGRES_PASSWORD_FILE) };
  return run('psql', ['-X', '-U', user, '-d', 'chancery', '-f', script], { env });
}

/** On an empty volume. `overrides` replace the options that compose.yaml implies. */
async function startPostgres(overrides) {
  const { environment: { POSTGRES_USER: user, POSTGRES_DB: database }, command } = services.postgres;
  const initialize = (socketDirectory) => runRoleScript(user, socketDirectory);
  running.postgres = await postgres({ port: ports[5432], user, database, password: readPassword(), args: command, initialize, ...overrides });
}

async function assertUnprivileged() {
  const query = (user, text) => run('psql', ['-XAt', `postgres://${user}:${readPassword()}@127.0.0.1:${ports[5432]}/chancery`, '-c', text]);
  assert.equal(await query('chancery', "SELECT rolsuper OR rolcreaterole OR rolcreatedb FROM pg_roles WHERE rolname = 'chancery'"), 'f');
  assert.equal(await query('chancery', "SELECT DISTINCT usename FROM pg_stat_activity WHERE datname = 'chancery' AND usename IS NOT NULL"), 'chancery');
  assert.equal(await query('chancery', "SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname LIKE 'chancery%'"), 'chancery');
  assert.equal(await query('chancery', "SELECT string_agg(rolname, ',') FROM pg_roles WHERE rolsuper"), 'postgres');
  await assert.rejects(query('postgres', 'SELECT 1'), /password authentication failed/);
}

async function restoreBackup() {
  await run('find', [join(volumes, 'documents'), join(volumes, 'workspaces'), '-mindepth', '1', '-not', '-type', 'l', '-delete']);
  await admin('restore', '/tmp/backup');
  up();
  await healthy();
}

function up() {
  for (const name of SERVICES) running[name] = start(...container(name));
}

async function healthy() {
  for (const name of SERVICES) {
    const [, ...check] = services[name].healthcheck.test;
    await running[name].until(() => run(...container(name, [...check, `http://${name}:7702`])));
  }
}

async function down() {
  const codes = await Promise.all(SERVICES.map((name) => running[name].stop()));
  assert.deepEqual(codes, SERVICES.map(() => 0));
}

async function call(name, args = {}) {
  const response = await fetch(`${origin}/mcp`, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', 'mcp-protocol-version': '2025-11-25' },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } }),
  });
  const answer = await response.json();
  assert.ok(answer.result && !answer.result.isError, `${name}: ${JSON.stringify(answer)}`);
  return JSON.stringify(answer.result);
}

async function hasTheWork() {
  assert.match(await call('list_tasks'), /Sort the receipts/);
  assert.match(await call('read_file', { filename: 'notes.md' }), /Ring the bakery/);
  assert.match(await call('read_document', { document_id: 1 }), /Parchment/);
}

test('by default only the gateway is published, and only to this machine', async () => {
  const usual = await configure('');
  assert.deepEqual(Object.keys(usual).toSorted(), [...SERVICES, 'nats', 'postgres', 'secrets'].toSorted());
  const published = Object.entries(usual).flatMap(([name, it]) => (it.ports ?? []).map((port) => `${name} ${port.host_ip}:${port.published}`));
  assert.deepEqual(published, ['gateway 127.0.0.1:7700']);
});

test('every service of the binary has a container, and the image owns what is mounted in it', async () => {
  const offered = (await run(BINARY, ['serve', '--help'])).match(/possible values: ([^\]]*)/)[1].split(/,\s+/);
  assert.deepEqual(offered.toSorted(), SERVICES.toSorted());
  for (const name of [...SERVICES, 'admin', 'secrets']) {
    for (const { type, target } of services[name].volumes) assert.ok(type === 'bind' || IMAGE.ownedFolders.includes(target), target);
  }
});

test('secrets are made once, and only Chancery can read its key', async () => {
  const settings = await makeSecrets();
  assert.equal(new Set(settings.match(/\b[0-9a-f]{64}\b/g)).size, 3);
  assert.equal(await makeSecrets(), settings);
  assert.equal(statSync(settingsFile).mode & 0o077, 0);
  for (const name of ['postgres', 'nats']) assert.deepEqual(readdirSync(join(roots, name, 'secrets')), [name]);
});

test('invalid settings fail the container that the others depend on, which names the edited file', async () => {
  const path = join(project, 'deploy/chancery.toml');
  const [original, generated] = [readFileSync(path, 'utf8'), readFileSync(settingsFile, 'utf8')];
  try {
    for (const line of ['timezone = "UTC"', 'rate_limit = = 1', 'database_url = "postgres://db/other"']) {
      writeFileSync(path, `${original}${line}\n`);
      await assert.rejects(run(...container('secrets')), { code: 1, stderr: /deploy\/chancery\.toml/ });
      assert.equal(readFileSync(settingsFile, 'utf8'), generated);
    }
  } finally {
    writeFileSync(path, original);
  }
  for (const name of SERVICES) assert.equal(services[name].depends_on.secrets.condition, 'service_completed_successfully');
});

test('OCR_PACKAGES in .env reaches every build', async () => {
  assert.deepEqual((await configure('OCR_PACKAGES=tesseract-ocr-deu')).secrets.build.args, { OCR_PACKAGES: 'tesseract-ocr-deu' });
});

test('connect prints the public address, and no path inside the container', async () => {
  assert.deepEqual(JSON.parse(await admin('connect', 'claude-code', '--json')).mcpServers.chancery, { type: 'http', url: `${origin}/mcp` });
});

test('the services become healthy, though they start before Postgres and NATS', async () => {
  up();
  await startPostgres();
  await nats({ port: ports[4222], args: services.nats.command.map((word) => mapped('nats', word)) });
  assert.ok((await fetch(services.nats.healthcheck.test.at(-1).replace(8222, ports[8222]))).ok);
  await healthy();
  for (const name of SERVICES) assert.doesNotMatch(running[name].log, /is not a setting/);
});

test('the printed link leads to a first admin, who can sign in', async () => {
  let cookie = '';
  async function visit(url, form) {
    const post = form && { method: 'POST', body: new URLSearchParams(form) };
    const response = await fetch(new URL(url, origin), { ...post, redirect: 'manual', headers: { cookie, origin } });
    cookie = response.headers.getSetCookie().at(-1)?.split(';')[0] ?? cookie;
    if (response.headers.has('location')) return visit(response.headers.get('location'));
    const text = await response.text();
    assert.ok(response.ok, `${response.status} from ${url}: ${text}`);
    const hidden = Object.fromEntries([...text.matchAll(/type="hidden" name="(\w+)" value="([^"]*)"/g)].map((it) => it.slice(1)));
    return { text, submit: (fields, action = url) => visit(action, { ...hidden, ...fields }) };
  }
  const [email, password] = ['ada@firm.example', 'lantern gravel orchid mittens'];
  const link = await admin('dashboard');
  assert.equal(new URL(link).origin, origin);
  const home = await (await visit(link)).submit({});
  const invitation = await home.submit({ name: 'Ada Okafor', email }, '/dashboard/people/first');
  await invitation.submit({ password });
  cookie = '';
  assert.match((await visit('/sign-in', { email, password })).text, /Ada Okafor/);
  token = await admin('token', 'create', email);
});

test('her tool calls reach the services, and the audit log', async () => {
  assert.match(await call('whoami'), /ada@firm.example/);
  await call('create_task', { title: 'Sort the receipts' });
  await call('write_file', { filename: 'notes.md', content: 'Ring the bakery' });
  await call('list_cases');
  await admin('client', 'add', 'Harbor Bakery');
  writeFileSync(mapped('admin', '/tmp/invoice.txt'), INVOICE);
  await admin('ingest', '/tmp/invoice.txt', '--client', 'Harbor Bakery');
  await hasTheWork();
  await running.audit.until(async () => assert.match(await admin('audit', 'export'), /^(?=.*"create_task")(?=.*"write_file")/s));
});

test('the services connect to Postgres as an ordinary role', assertUnprivileged);

test('admin finds nothing wrong', () => run(...container('admin')));

test('Caddy serves pages and gRPC over HTTPS', async () => {
  const { caddy, gateway } = await configure('CHANCERY_PUBLIC_URL=https://localhost', '--profile', 'https');
  assert.equal(gateway.environment.CHANCERY_PUBLIC_URL, 'https://localhost');
  const [home, port] = [newFolder(), await freePort()];
  const env = { PATH, HOME: home, ...caddy.environment };
  const config = JSON.parse(mapped('caddy', await run('caddy', ['adapt', '--config', caddy.volumes[0].source], { env })));
  // For localhost Caddy is its own authority, which it must not add to this machine's.
  config.apps.pki = { certificate_authorities: { local: { install_trust: false } } };
  Object.assign(config.apps.http.servers.srv0, { listen: [`127.0.0.1:${port}`], automatic_https: { disable_redirects: true } });
  writeFileSync(join(home, 'caddy.json'), JSON.stringify(config));
  const proxy = start('caddy', ['run', '--config', join(home, 'caddy.json')], { env });

  const [url, authority] = [`https://localhost:${port}`, join(home, '.local/share/caddy/pki/authorities/local/root.crt')];
  const ask = () => once(get(`${url}/.well-known/oauth-authorization-server`, { ca: readFileSync(authority) }), 'response');
  assert.equal((await json((await proxy.until(ask))[0])).issuer, origin);
  const remote = { HOME: home, CHANCERY_TOKEN: token, SSL_CERT_FILE: authority };
  assert.match(await run(BINARY, ['user', 'list', '--server', url], { env: remote }), /ada@firm.example/);
});

test('the work outlasts a restart', async () => {
  await down();
  await makeSecrets();
  up();
  await healthy();
  await hasTheWork();
});

test('a backup restores onto empty volumes', async () => {
  await admin('backup', '/tmp/backup');
  await down();
  await running.postgres.stop('SIGINT');
  await startPostgres();
  await restoreBackup();
  await hasTheWork();
});

test('the role script converts a running deployment whose role is the superuser', async () => {
  await down();
  await running.postgres.stop('SIGINT');
  await startPostgres({ user: 'chancery', initialize: undefined });
  await restoreBackup();
  await runRoleScript('chancery');
  await runRoleScript('chancery');
  await assertUnprivileged();
  await running.gateway.until(hasTheWork);
  await running.gateway.until(() => call('create_task', { title: 'File the return' }));
});

test('nothing was written where a container cannot write', async () => assert.deepEqual(await outsideVolumes(), untouched));
