// A plain gRPC service, with none of Chancery's options.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { after, test } from 'node:test';
import { promisify } from 'node:util';
import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import { assertFails, eventually, freePort, Gateway, here, newFolder, PARTNER, run } from './gateway.mjs';

const cwd = newFolder();
const file = (name) => join(cwd, name);
const certify = (args) => run('openssl', `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 ${args}`.split(' '), { cwd });
await certify('-subj /CN=throwaway -keyout ca.key -out ca.pem');
await certify('-subj /CN=billing -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE');
await run('buf', ['build', 'billing.proto', '-o', file('billing.binpb')], { cwd: here('.') });

const definition = loadSync(here('billing.proto'), { keepCase: true, longs: String });
const hanging = new Set();
const billing = {
  GetInvoice: ({ request }, done) => done(null, request),
  VoidInvoice: (_, done) => done({ code: status.FAILED_PRECONDITION, details: 'It is paid.' }),
  Count: (call) => Readable.from(Array.from({ length: call.request.value }, (_, value) => ({ value }))).pipe(call),
  Sum: async (call, done) => done(null, { value: await call.reduce((sum, it) => sum + it.value, 0) }),
  Inspect: ({ metadata }, done) => done(null, { labels: metadata.getMap() }),
  Hang: (call) => hanging.add(call.on('cancelled', () => hanging.delete(call))),
};

async function start(reflection, port = 0, credentials = ServerCredentials.createInsecure()) {
  const server = new Server();
  server.addService(definition['billing.v1.Billing'], billing);
  new ReflectionService(definition)[reflection]?.addToServer(server);
  servers.push(server);
  return `127.0.0.1:${await promisify(server.bindAsync).call(server, `127.0.0.1:${port}`, credentials)}`;
}
const servers = [];
after(() => servers.forEach((it) => it.forceShutdown()));

const [ca, private_key, cert_chain] = ['ca.pem', 'key.pem', 'cert.pem'].map((name) => readFileSync(file(name)));
const secured = async (mutual) => `https://${await start('v1', 0, ServerCredentials.createSsl(ca, [{ private_key, cert_chain }], mutual))}`;
const [plain, tls, mutual, latePort] = [`http://${await start()}`, await secured(false), await secured(true), await freePort()];
const described = { grpc: plain, descriptor_file: file('billing.binpb') };
const gateway = await Gateway.serve({
  v1: { grpc: `http://${await start('v1')}` },
  alpha: { grpc: `http://${await start('v1Alpha')}` },
  described,
  tls: { grpc: tls, ca_file: file('ca.pem') },
  mutual: { grpc: mutual, ca_file: file('ca.pem'), cert_file: file('cert.pem'), key_file: file('key.pem') },
  untrusted: { ...described, grpc: tls },
  anonymous: { ...described, grpc: mutual, ca_file: file('ca.pem') },
  mute: { grpc: plain },
  late: { grpc: `http://127.0.0.1:${latePort}`, refresh_seconds: 0.2 },
  picked: { ...described, prefix: 'p', allow: ['*Invoice', 'Billing/Sum'], hide: ['void_invoice'], rename: { GetInvoice: 'invoice' }, read_only: ['Sum'] },
  own: { ...described, token: 'its-own', headers: { 'x-team': 'tax' }, name_caller: true, timeout_seconds: 1, reply_bytes: 1024 },
});
const client = await gateway.client();
const tools = Object.fromEntries((await client.tools()).map((it) => [it.name, it]));
const call = async (...args) => {
  const result = await client.call(...args);
  return result.structuredContent ?? assert.fail(JSON.stringify(result));
};

for (const [upstream, how] of Object.entries({ v1: 'reflection v1', alpha: 'reflection v1alpha', described: 'a descriptor file', tls: 'TLS', mutual: 'mutual TLS' })) {
  test(`a message comes back whole, by ${how}`, async () => {
    assert.equal((await client.names(`${upstream}_`)).length, 6);
    const part = { invoice_id: '1', state: 'STATE_UNSPECIFIED', seal: '', labels: {}, parts: [] };
    const invoice = { invoice_id: '18446744073709551615', state: 'STATE_PAID', seal: 'AP8=', labels: { a: 'é' }, parts: [part], due: '2027-01-31T12:00:00Z', company: 'Acme' };
    assert.deepEqual(await call(`${upstream}_get_invoice`, invoice), invoice);
  });
}

test('TLS needs a known authority, and a certificate where the server asks for one', async () => {
  assertFails(await client.call('untrusted_get_invoice'), /^UNAVAILABLE/);
  assertFails(await client.call('anonymous_get_invoice'), /^UNAVAILABLE/);
});

test('comments are descriptions, and a method is a write unless it says otherwise', () => {
  assert.equal(tools.described_get_invoice.description, 'Gives one invoice.');
  assert.equal(tools.described_get_invoice.inputSchema.properties.invoice_id.description, "The invoice's number.");
  assert.deepEqual([tools.described_get_invoice, tools.described_void_invoice].map((it) => it.annotations.readOnlyHint), [true, false]);
});

test('methods are allowed, hidden, renamed and declared read-only', async () => {
  assert.deepEqual(await client.names('p_'), ['p_invoice', 'p_sum']);
  assert.equal(tools.p_sum.annotations.readOnlyHint, true);
  assert.equal((await call('p_invoice', { invoiceId: 7, state: 'paid' })).state, 'STATE_PAID');
  await assert.rejects(client.call('p_void_invoice'), /no tool/);
});

test('a failure says what was wrong', async () => {
  assertFails(await client.call('described_void_invoice'), /^FAILED_PRECONDITION.*It is paid/);
  assertFails(await client.call('described_get_invoice', { number: 1 }), /^INVALID_ARGUMENT.*invoice_id/);
  assertFails(await client.call('described_get_invoice', { person: 'a', company: 'b' }), /^INVALID_ARGUMENT.*payer/);
  assertFails(await client.call('own_get_invoice', { person: 'x'.repeat(2000) }), /^REPLY_TOO_LARGE/);
  assertFails(await client.call('own_hang'), /^DEADLINE_EXCEEDED/);
  assert.match(gateway.log, /descriptor_file/);
});

test('a server stream gives progress and a bounded result, and a client stream takes a list', async () => {
  const heard = [];
  const short = await call('described_count', { value: 3 }, { onprogress: (it) => heard.push(it.progress) });
  assert.deepEqual([short, heard], [{ messages: [{ value: 0 }, { value: 1 }, { value: 2 }], truncated: false }, [1, 2, 3]]);
  for (const value of [1000, 5000]) {
    const { messages, truncated } = await call('described_count', { value });
    assert.deepEqual([messages.length, truncated], [1000, value > 1000]);
  }
  assert.deepEqual(await call('described_sum', { messages: [{ value: 2 }, { value: 3 }] }), { value: 5 });
});

test('a cancelled call is cancelled at the server', async () => {
  await eventually(() => assert.equal(hanging.size, 0));
  const control = new AbortController();
  const ended = assert.rejects(client.call('described_hang', {}, { signal: control.signal }));
  await eventually(() => assert.equal(hanging.size, 1));
  control.abort();
  await Promise.all([ended, eventually(() => assert.equal(hanging.size, 0))]);
});

test("a server gets its own credentials, and never the caller's", async () => {
  assert.deepEqual(Object.keys((await call('described_inspect')).labels), ['user-agent']);
  const { labels } = await call('own_inspect');
  assert.deepEqual([labels.authorization, labels['x-team'], labels['chancery-user']], ['Bearer its-own', 'tax', PARTNER]);
});

test('a server that comes late is picked up, and its tools outlast it and a restart', async () => {
  assert.deepEqual(await client.names('late_'), []);
  await start('v1', latePort);
  await eventually(() => call('late_get_invoice'));
  servers.at(-1).forceShutdown();
  await gateway.child.end();
  const again = await (await gateway.start()).client();
  assert.equal((await again.names('late_')).length, 6);
  assertFails(await again.call('late_get_invoice'), /^UNAVAILABLE/);
  await start('v1', latePort);
  await eventually(async () => assert.ok((await again.call('late_get_invoice')).structuredContent));
});
