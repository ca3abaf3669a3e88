// The log's checkpoints and proofs, judged by verify.go. Needs Debian's golang-go and golang-golang-x-mod-dev.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { newFolder, run, start } from '../deployment/backing.mjs';
import { hire, lines, server } from './firm.mjs';

const verifier = join(newFolder(), 'verify');
const env = { ...process.env, GO111MODULE: 'off', GOPATH: '/usr/share/gocode' };
await run('go', ['build', '-o', verifier, join(import.meta.dirname, 'verify.go')], { env, timeout: 300_000 });

const host = await (await server()).start();
const token = await hire(host, 'partner');
const words = (method, request) => ['-plaintext', '-H', `authorization: Bearer ${token}`, '-d', JSON.stringify(request), host.grpc, `chancery.audit.v1.AuditService/${method}`];
const rpc = async (method, request) => JSON.parse(await run('grpcurl', words(method, request)));

const checkpoints = [];
for (const calls of [0, 240, 20, 260, 130]) {
  for (let call = 0; call < calls; call++) await host.call(token, 'whoami');
  checkpoints.push(`${await host.cli('audit', 'checkpoint')}\n`);
}
const sizeOf = (checkpoint) => Number(checkpoint.split('\n')[1]);
const latest = checkpoints.at(-1);
const key = checkpoints[0].split('\n')[3].replace('key ', '');
const verify = (claim) => run(verifier, [], { input: JSON.stringify({ key, checkpoint: latest, ...claim }) });

test('checkpoints verify, unless they are changed', async () => {
  assert.ok(sizeOf(latest) > 600);
  for (const checkpoint of checkpoints) await verify({ checkpoint });
  await assert.rejects(verify({ checkpoint: latest.replace(/\n\d+\n/, '\n7\n') }), /invalid signature/);
});

test('inclusion proofs verify, for the exported bytes only', async () => {
  const events = lines(await host.cli('audit', 'export'));
  for (const checkpoint of [checkpoints[2], latest]) {
    const size = sizeOf(checkpoint);
    for (const seq of [1, 2, 255, 256, 257, 512, 513, size].filter((it) => it <= size)) {
      const { entry, hashes } = await rpc('GetInclusionProof', { seq, tree_size: size });
      assert.equal(entry, events[seq - 1].entry);
      await verify({ checkpoint, seq, entry, hashes });
      await assert.rejects(verify({ checkpoint, seq, entry: events[seq].entry, hashes }), /invalid transparency proof/);
    }
  }
});

test('consistency proofs verify between any two checkpoints', async () => {
  for (const [at, earlier] of checkpoints.entries()) {
    for (const checkpoint of checkpoints.slice(at)) {
      const { hashes = [] } = await rpc('GetConsistencyProof', { old_size: sizeOf(earlier), tree_size: sizeOf(checkpoint) });
      await verify({ checkpoint, earlier, hashes });
      if (hashes.length > 1) await assert.rejects(verify({ checkpoint, earlier, hashes: hashes.toReversed() }), /invalid transparency proof/);
    }
  }
});

test('a proof beyond the log is refused', async () => {
  await assert.rejects(rpc('GetInclusionProof', { seq: 100_000 }), /InvalidArgument|NotFound|OutOfRange/);
  await assert.rejects(rpc('GetConsistencyProof', { old_size: 9, tree_size: 8 }), /InvalidArgument|OutOfRange/);
});

test('a follower gets the backlog and then new events, and the server still stops cleanly', async () => {
  const follower = start('grpcurl', words('FollowAuditLog', { after_seq: 600 }));
  await follower.until(() => assert.match(follower.log, /"seq": "601"/));
  for (const title of ['Sort the receipts', 'Ring the bakery']) {
    await host.call(token, 'create_task', { title });
    await follower.until(() => assert.ok(follower.log.includes(title) && follower.log.endsWith('\n}\n')));
  }
  const pages = JSON.parse(`[${follower.log.replaceAll('\n}\n{', '},{')}]`);
  const seqs = pages.flatMap((page) => page.events ?? []).map((it) => Number(it.seq));
  assert.deepEqual(seqs, seqs.map((_, at) => 601 + at));
  assert.equal(await host.stop(), 0);
});
