// Servers that others wrote: etcd, which must be on the PATH, and the official filesystem server.
import assert from 'node:assert/strict';
import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { inflateRawSync } from 'node:zlib';
import { assertFails, eventually, freePort, Gateway, here, launch, NEW, newFolder, OLD, run, text } from './gateway.mjs';

/** etcd has no reflection, but a Go program holds each of its .proto files as a gzipped descriptor. */
function descriptorsIn(program, names) {
  const [bytes, gzip, fields] = [readFileSync(program), Buffer.from('1f8b08000000000002ff', 'hex'), []];
  const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >> 7)]);
  for (let at = bytes.indexOf(gzip); at >= 0; at = bytes.indexOf(gzip, at + 1)) {
    const file = inflateRawSync(bytes.subarray(at + gzip.length));
    if (names.includes(file.toString('latin1', 2, 2 + file[1]))) fields.push(Buffer.from([10, ...varint(file.length)]), file);
  }
  return Buffer.concat(fields);
}

const etcd = (await run('sh', ['-c', 'command -v etcd || { echo Put etcd on the PATH. >&2; exit 1; }'])).stdout.trim();
const [folder, files] = [newFolder(), realpathSync(newFolder())];
const [grpc, peer] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
const addresses = { 'listen-client-urls': grpc, 'advertise-client-urls': grpc, 'listen-peer-urls': peer, 'initial-advertise-peer-urls': peer, 'initial-cluster': `default=${peer}` };
launch(etcd, Object.entries(addresses).map(([flag, value]) => `--${flag}=${value}`), { cwd: folder, stdio: 'ignore' });
writeFileSync(join(folder, 'etcd.binpb'), descriptorsIn(etcd, ['rpc.proto', 'kv.proto', 'auth.proto']));
await eventually(async () => assert.equal((await (await fetch(`${grpc}/health`)).json()).health, 'true'));

const etcdSettings = { grpc, descriptor_file: join(folder, 'etcd.binpb') };
const gateway = await Gateway.serve({
  etcd: { ...etcdSettings, hide: ['Auth', 'Watch'], read_only: ['Range'] },
  brief: { ...etcdSettings, allow: ['Watch'], timeout_seconds: 2 },
  files: { command: [process.execPath, here('../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js'), files] },
});
const base64 = (it) => Buffer.from(it).toString('base64');

// The client checks each result against the output schema that it has listed.
for (const revision of [OLD, NEW]) {
  const client = await gateway.client({ revision });
  const names = await client.names();
  const call = async (name, args) => {
    const result = await client.call(name, args);
    assert.ok(!result.isError, text(result));
    return result.structuredContent;
  };

  test(`etcd keeps keys, leases and transactions for a ${revision} client`, async () => {
    assert.ok(names.includes('etcd_member_list') && !names.includes('etcd_user_add'), names.join());
    const [key, ID] = [base64(revision), revision === OLD ? '9007199254740993' : '9223372036854775807'];
    assert.equal((await call('etcd_lease_grant', { TTL: 600, ID })).ID, ID);
    await call('etcd_put', { key, value: base64('one'), lease: ID });
    const { kvs } = await call('etcd_range', { key, sort_order: 'ascend' });
    assert.deepEqual(kvs.map((it) => [it.value, it.lease]), [[base64('one'), ID]]);

    const put = { request_put: { key, value: base64('two') } };
    const transaction = { compare: [{ key, target: 'VALUE', result: 'EQUAL', value: base64('one') }], success: [{ request_txn: { success: [put] } }] };
    assert.equal((await call('etcd_txn', transaction)).succeeded, true);
    assert.equal((await call('etcd_txn', transaction)).succeeded, false);
    assertFails(await client.call('etcd_lease_revoke', { ID: 1 }), /^NOT_FOUND.*lease not found/);

    const watched = await call('brief_watch', { messages: [{ create_request: { key, start_revision: 1 } }] });
    assert.deepEqual(watched.messages.flatMap((it) => it.events).map((it) => it.kv.value), ['one', 'two'].map(base64));
    assert.equal(watched.truncated, true);
  });

  test(`the filesystem server writes and reads for a ${revision} client`, async () => {
    const path = join(files, `${revision}.txt`);
    await call('files_write_file', { path, content: 'Grüße\n' });
    assert.equal(readFileSync(path, 'utf8'), 'Grüße\n');
    assert.deepEqual(await call('files_read_text_file', { path }), { content: 'Grüße\n' });
    assertFails(await client.call('files_read_text_file', { path: join(files, 'missing') }), /ENOENT/);
    const reading = await (await gateway.client({ revision, path: '/files/readonly' })).names();
    assert.ok(reading.includes('files_read_text_file') && !reading.includes('files_write_file'), reading.join());
  });
}
