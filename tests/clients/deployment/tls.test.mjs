// gRPC, Postgres and NATS over TLS only, with certificates from a throwaway authority.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { freePort, nats, newFolder, postgres, run } from './backing.mjs';
import { withSettings } from './chancery.mjs';

const home = newFolder();
async function certify(name, ...args) {
  const [cert, key] = [join(home, `${name}.crt`), join(home, `${name}.key`)];
  const request = ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-days', '1'];
  await run('openssl', [...request, '-subj', `/CN=${name}`, '-out', cert, '-keyout', key, ...args]);
  return { cert, key };
}
const [authority, stranger] = [await certify('authority'), await certify('stranger')];
const extensions = ['-addext', 'basicConstraints=CA:FALSE', '-addext', 'subjectAltName=DNS:localhost'];
const { cert, key } = await certify('server', '-CA', authority.cert, '-CAkey', authority.key, ...extensions);

const files = { 'server.crt': readFileSync(cert), 'server.key': readFileSync(key), 'pg_hba.conf': 'hostssl all all 127.0.0.1/32 scram-sha-256' };
const database = await postgres({ files, args: ['-c', 'ssl=on'] });
const monitor = await freePort();
const bus = await nats({ args: ['--jetstream', '--store_dir', newFolder(), '--http_port', monitor, '--tls', '--tlscert', cert, '--tlskey', key] });

const byName = (address) => address.replace('127.0.0.1', 'localhost');
const databaseUrl = (trusted) => `${byName(database.url)}?sslmode=verify-full&sslrootcert=${trusted.cert}`;
const settings = {
  CHANCERY_DATABASE_URL: databaseUrl(authority),
  CHANCERY_NATS_URL: byName(bus.url).replace('nats:', 'tls:'),
  CHANCERY_TLS__CA_FILE: authority.cert,
  CHANCERY_TLS__CERT_FILE: cert,
  CHANCERY_TLS__KEY_FILE: key,
  CHANCERY_LIMITS__CALL_SECONDS: '2',
};
const audit = await withSettings(settings).serve('audit');
settings.CHANCERY_SERVICES__AUDIT = `https://${byName(audit.grpc)}`;
const tasks = await withSettings(settings).serve('tasks');
settings.CHANCERY_SERVICES__TASKS = `https://${byName(tasks.grpc)}`;

test('a call goes over gRPC into Postgres, and its event over NATS into the log', async () => {
  const firm = withSettings(settings);
  await firm.call('create_task', { title: 'Sort the receipts' });
  await audit.until(async () => assert.match(await firm.cli('audit', 'export'), /"create_task"/));
  const { connections } = await (await fetch(`http://127.0.0.1:${monitor}/connz`)).json();
  assert.ok(connections.some((it) => it.tls_version && it.in_msgs > 0));
});

test('another gRPC client can verify the port', async () => {
  assert.match(await run('grpcurl', ['-cacert', authority.cert, byName(tasks.grpc), 'list']), /TaskService/);
});

for (const [what, change] of Object.entries({
  'a service without TLS': { CHANCERY_SERVICES__TASKS: `http://${tasks.grpc}` },
  'a service under a name that its certificate lacks': { CHANCERY_SERVICES__TASKS: `https://${tasks.grpc}` },
  'a service that another authority vouches for': { CHANCERY_TLS__CA_FILE: stranger.cert, CHANCERY_NATS_URL: '' },
  'a Postgres that another authority vouches for': { CHANCERY_DATABASE_URL: databaseUrl(stranger) },
})) {
  test(`no call goes to ${what}`, () => assert.rejects(withSettings({ ...settings, ...change }).call('list_tasks'), { code: 1 }));
}
