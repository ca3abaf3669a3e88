// Connections that send nothing, or trickle, are closed and cannot lock others out.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, hire, server } from './firm.mjs';

const HEALTH_CHECK = 'GET /healthz HTTP/1.1\r\nhost: localhost\r\n';
const FORM_POST = 'POST /oauth/token HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/x-www-form-urlencoded\r\ncontent-length: 9000\r\n\r\n';
/** What each kind of client sends at first, and then every 200 ms. */
const CLIENTS = {
  silent: [''],
  'trickling headers': [`${HEALTH_CHECK}x-slow: `, 'a'],
  'trickling a body': [FORM_POST, 'a'],
  'idle after a request': [`${HEALTH_CHECK}\r\n`],
  'trickling a second request': [`${HEALTH_CHECK}\r\n${HEALTH_CHECK}x-slow: `, 'a'],
  'silent after the HTTP/2 preface': ['PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'],
};

async function openConnection(t, address, [first, repeated]) {
  const socket = connect(Number(address.split(':')[1]), '127.0.0.1').on('error', () => {}).resume();
  t.after(() => socket.destroy());
  await once(socket, 'connect');
  socket.write(first);
  const timer = repeated && setInterval(() => socket.write(repeated), 200);
  return socket.on('close', () => clearInterval(timer));
}

test('idle and trickling connections time out, and a slow upload does not', async (t) => {
  const host = await (await server({ settings: { CHANCERY_LIMITS__HEADER_SECONDS: '2', CHANCERY_LIMITS__IDLE_SECONDS: '2' } })).start();
  t.after(() => host.stop());
  const token = await hire(host, 'partner');
  const sockets = { 'silent on the gRPC port': await openConnection(t, host.grpc, CLIENTS.silent) };
  for (const [kind, script] of Object.entries(CLIENTS)) sockets[kind] = await openConnection(t, host.http, script);
  sockets['idle after an HTTP/2 request'] = connectHttp2(`http://${host.http}`).on('error', () => {});
  t.after(() => sockets['idle after an HTTP/2 request'].destroy());
  await once(sockets['idle after an HTTP/2 request'].request({ ':path': '/healthz' }).end().resume(), 'end');

  async function* sendSlowly() {
    for (let count = 0; count < 25; count++) yield await sleep(200, Buffer.alloc(1024, ' '));
    yield Buffer.from('{"jsonrpc":"2.0","id":1,"method":"ping"}');
  }
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const response = await fetch(`http://${host.http}/mcp`, { method: 'POST', headers, body: sendSlowly(), duplex: 'half' });
  assert.deepEqual((await response.json()).result, {});
  await eventually(() => assert.deepEqual(Object.keys(sockets).filter((kind) => !sockets[kind].destroyed), []), 20);
});

test('more connections than file descriptors leave probes and calls working', async (t) => {
  const settings = { CHANCERY_LIMITS__HEADER_SECONDS: '600', CHANCERY_LIMITS__IDLE_SECONDS: '600' };
  const host = await (await server({ settings, wrapper: ['prlimit', '--nofile=512'] })).start();
  t.after(() => host.stop('SIGKILL'));
  const token = await hire(host, 'partner');
  for (const [kind, script] of Object.entries(CLIENTS)) {
    for (let count = 0; count < 300; count++) await openConnection(t, host.http, script);
    const probe = await openConnection(t, host.http, [`${HEALTH_CHECK}\r\n`]);
    assert.match(String(await once(probe, 'data', { signal: AbortSignal.timeout(20_000) })), /^HTTP\/1.1 200/, kind);
  }
  await host.call(token, 'create_task', { title: 'Sort the receipts' });
});
