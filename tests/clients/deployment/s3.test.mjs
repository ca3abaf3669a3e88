// Two replicas of intake that share nothing but Postgres and a bucket on SeaweedFS.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { freePort, newFolder, postgres, run, start } from './backing.mjs';
import { INVOICE, withSettings } from './chancery.mjs';

const PARTS = ['master', 'volume', 'filer', 's3'];
const home = newFolder();
const ports = {};
for (const part of PARTS) for (const kind of ['port', 'port.grpc']) ports[`${part}.${kind}`] = await freePort();
const identity = { name: 'firm', credentials: [{ accessKey: 'firm', secretKey: 'secret' }], actions: ['Admin', 'Read', 'Write', 'List'] };
writeFileSync(join(home, 's3.json'), JSON.stringify({ identities: [identity] }));
const flags = Object.entries({
  ...ports,
  dir: home,
  ip: '127.0.0.1',
  'ip.bind': '127.0.0.1',
  s3: true,
  's3.config': 's3.json',
  's3.port.iceberg': 0,
  's3.localSocket': join(home, 's3.sock'),
  'filer.localSocket': join(home, 'filer.sock'),
  'master.telemetry': false,
  'master.electionTimeout': '400ms',
  'master.raftHashicorp': true,
  'master.volumeSizeLimitMB': 64,
  'volume.max': 20,
  'volume.minFreeSpace': '100MiB',
});
const weed = start('weed', ['server', ...flags.map(([name, value]) => `-${name}=${value}`)], { cwd: home });
// It has no flag for where these go.
process.on('exit', () => {
  for (const part of PARTS) rmSync(`/tmp/seaweedfs-${part}-grpc-${ports[`${part}.port.grpc`]}.sock`, { force: true });
});
const endpoint = `http://127.0.0.1:${ports['s3.port']}`;
const s3 = (path, ...args) => run('curl', ['-sSf', '--noproxy', '*', '--aws-sigv4', 'aws:amz:us-east-1:s3', '--user', 'firm:secret', ...args, endpoint + path]);
const database = await postgres();
await weed.until(() => s3('/papers', '-X', 'PUT'));

const common = { CHANCERY_DATABASE_URL: database.url, CHANCERY_STORAGE_URL: 's3://papers/firm' };
const keys = { ENDPOINT: endpoint, ALLOW_HTTP: 'true', REGION: 'us-east-1', ACCESS_KEY_ID: 'firm', SECRET_ACCESS_KEY: 'secret' };
const prefixed = (prefix, more) => Object.fromEntries(Object.entries({ ...keys, ...more }).map(([name, value]) => [prefix + name, value]));
const one = await withSettings({ ...common, ...prefixed('AWS_') }).serve();
const other = await withSettings({ ...common, ...prefixed('CHANCERY_STORAGE__') }).serve();

const owner = withSettings({ ...common, ...prefixed('AWS_') });
await owner.cli('user', 'add', 'ada@firm.example', '--role', 'admin');
await owner.cli('client', 'add', 'Harbor Bakery');
const ada = withSettings({ CHANCERY_TOKEN: await owner.cli('token', 'create', 'ada@firm.example') });
const on = (replica, ...args) => ada.cli(...args, '--server', `http://${replica.http}`);

async function ingest(replica, name, bytes) {
  writeFileSync(join(home, name), bytes);
  await on(replica, 'ingest', join(home, name), '--client', 'Harbor Bakery');
}

async function download(replica, name) {
  const { documents } = JSON.parse(await on(replica, 'call', 'list_documents'));
  const response = await fetch(`http://${replica.http}${new URL(documents.find((it) => it.filename === name).link).pathname}`);
  assert.equal(response.status, 200);
  return Buffer.from(await response.arrayBuffer());
}

// Large enough to go up in parts. The zero keeps it from being read as text.
const large = Buffer.from(`\0${randomBytes(3 << 20).toString('hex')}`);

test('what one replica takes in, the other hands out', async () => {
  await ingest(one, 'invoice.txt', INVOICE);
  await ingest(other, 'archive.bin', large);
  assert.equal(String(await download(other, 'invoice.txt')), INVOICE);
  assert.ok(large.equals(await download(one, 'archive.bin')));
});

test('the originals are in the bucket, under the prefix, and on neither disk', async () => {
  const listed = [...(await s3('/papers')).matchAll(/<Key>(.*?)<\/Key>/g)].map(([, key]) => key.split('/')[0]);
  assert.deepEqual(listed, ['firm', 'firm']);
  assert.equal(await run('find', [one.data, other.data, '-type', 'f', '-path', '*/documents/*']), '');
});

test('a backup takes the originals out of one place in the bucket, and a restore puts them in another', async () => {
  await owner.cli('backup', join(home, 'backup'));
  const moved = withSettings({ CHANCERY_DATA: newFolder(), CHANCERY_STORAGE_URL: 's3://papers/moved', ...prefixed('AWS_') });
  await moved.cli('restore', join(home, 'backup'));
  assert.ok(large.equals(await download(await moved.serve(), 'archive.bin')));
});

test('with a wrong key, a document is refused and not lost quietly', async () => {
  writeFileSync(join(home, 'note.txt'), 'A note');
  const stranger = withSettings({ ...common, ...prefixed('AWS_', { SECRET_ACCESS_KEY: 'wrong' }) });
  await assert.rejects(stranger.cli('ingest', join(home, 'note.txt')), { code: 1 });
  await assert.rejects(stranger.cli('doctor'), { code: 1 });
});
