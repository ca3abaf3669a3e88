// An upstream write is sent at most once, and its event says whether the outcome is known.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { assertFails, BINARY, connect, env, eventually, Gateway, httpBackend, NEW, newFolder, OLD, overStdio, text, toml } from './gateway.mjs';

function createLedger() {
  const path = join(newFolder(), 'ledger');
  writeFileSync(path, '');
  return { path, countPayments: () => readFileSync(path, 'utf8').split('\n').length - 1 };
}

test('a write is not resent when the process that holds the data directory is killed', async () => {
  const [gateway, ledger] = [new Gateway(), createLedger()];
  writeFileSync(join(gateway.data, 'chancery.toml'), `upstreams = ${toml({ bank: { ...overStdio(OLD), timeout_seconds: 10 } })}`);
  const createTransport = () => new StdioClientTransport({ command: BINARY, args: ['stdio', '--data', gateway.data], env });
  const owner = createTransport();
  await connect(owner, OLD);
  const attached = await connect(createTransport(), OLD);

  const payment = attached.call('bank_pay', { ledger: ledger.path, after: 'hang' });
  await eventually(() => assert.equal(ledger.countPayments(), 1));
  process.kill(owner.pid, 'SIGKILL');
  const result = await payment;
  assert.equal(ledger.countPayments(), 1);
  assertFails(result, /^ALREADY_SENT/);

  assert.equal(text(await attached.call('bank_pay', { ledger: ledger.path })), 'x');
  await eventually(async () => {
    const events = (await gateway.events()).filter((event) => event.action === 'bank_pay');
    assert.deepEqual(events.map((event) => [event.reason, event.provisional]), [['INTERRUPTED', true], ['ALREADY_SENT', false], [null, false]]);
  });
});

test('an event is provisional exactly if the write may have been applied', async (t) => {
  const [remote, ledger] = [await httpBackend(NEW), createLedger()];
  const gateway = await Gateway.serve({ remote: { mcp: remote.mcp, reply_bytes: 50_000 }, child: overStdio(OLD) });
  const client = await gateway.client();
  const payWithKey = async (key) => {
    const response = await fetch(gateway.url, {
      method: 'POST',
      headers: { authorization: `Bearer ${gateway.token}`, 'content-type': 'application/json', 'mcp-protocol-version': OLD, 'idempotency-key': key },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'remote_pay', arguments: { ledger: ledger.path } } }),
    });
    return (await response.json()).result;
  };

  await client.call('child_pay', { ledger: ledger.path, after: 'exit' });
  await client.call('remote_test_error_handling');
  await client.call('remote_pay', { ledger: ledger.path, bytes: 100_000 });
  await client.call('remote_pay', { ledger: ledger.path, after: 'exit' });
  await remote.end();
  await payWithKey('first');
  assert.equal(ledger.countPayments(), 3);
  const events = await eventually(async () => {
    const calls = (await gateway.events()).filter((event) => /^(child|remote)_/.test(event.action));
    assert.equal(calls.length, 5);
    return calls;
  });
  assert.deepEqual(events.map((event) => [event.reason, event.provisional]), [
    ['UNAVAILABLE', true],
    ['UPSTREAM_ERROR', false],
    ['REPLY_TOO_LARGE', true],
    ['UNAVAILABLE', true],
    ['UNAVAILABLE', false],
  ]);

  await t.test('an Idempotency-Key is spent only by a delivered write', async () => {
    await httpBackend(NEW, remote.port);
    await eventually(async () => assert.equal(text(await payWithKey('first')), 'x'));
    assertFails(await payWithKey('first'), /^ALREADY_SENT/);
    assert.equal(ledger.countPayments(), 4);
  });
});
