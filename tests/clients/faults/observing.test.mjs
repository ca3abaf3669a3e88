// Traces, metrics, logs and `chancery doctor`, with each service in a process of its own.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import protobuf from 'protobufjs';
import { eventually, hire, lines, ONE_EACH, team } from './firm.mjs';

// As much of OTLP as is read here.
const Export = protobuf
  .parse(
    `syntax = "proto3";
    message Export { repeated ResourceSpans resource_spans = 1; }
    message ResourceSpans { Resource resource = 1; repeated ScopeSpans scope_spans = 2; }
    message Resource { repeated Attribute attributes = 1; }
    message Attribute { string key = 1; Value value = 2; }
    message Value { string text = 1; }
    message ScopeSpans { repeated Span spans = 2; }
    message Span { bytes trace = 1; bytes id = 2; bytes parent = 4; string name = 5; }`,
  )
  .root.lookupType('Export');

const spans = [];
let received = '';
const collector = createServer(async (request, response) => {
  assert.equal(request.url, '/v1/traces');
  const body = await buffer(request);
  received += body;
  for (const { resource, scopeSpans } of Export.decode(body).resourceSpans) {
    const service = resource.attributes.find((it) => it.key === 'service.name').value.text;
    for (const span of scopeSpans.flatMap((it) => it.spans)) {
      const [trace, id, parent] = [span.trace, span.id, span.parent].map((it) => Buffer.from(it).toString('hex'));
      spans.push({ service, name: span.name, trace, id, parent });
    }
  }
  response.writeHead(200, { 'content-type': 'application/x-protobuf', connection: 'close' }).end();
});
await once(collector.listen(0, '127.0.0.1').unref(), 'listening');

const settings = { CHANCERY_OTLP_URL: `http://127.0.0.1:${collector.address().port}`, CHANCERY_LOG_FORMAT: 'json', CHANCERY_LOG: 'info' };
const firm = await team({ replicas: ONE_EACH, settings });
const [[gateway], [tasks]] = [firm.named('gateway'), firm.named('tasks')];
const token = await hire(firm, 'partner');

test("a caller's trace leads from the gateway through the service to the audit log", async () => {
  const [trace, caller] = [randomBytes(16).toString('hex'), randomBytes(8).toString('hex')];
  await gateway.call(token, 'create_task', { title: 'Sort the receipts' }, { traceparent: `00-${trace}-${caller}-01` });
  await eventually(() => {
    const own = spans.filter((it) => it.trace === trace);
    const upFrom = (span) => (span ? [...upFrom(own.find((it) => it.id === span.parent)), span] : []);
    const path = upFrom(own.find((it) => it.name === 'append to the audit log'));
    assert.deepEqual([...new Set(path.map((it) => it.service))], ['chancery-gateway', 'chancery-tasks', 'chancery-audit'], JSON.stringify(own));
    assert.equal(path[0].parent, caller);
  }, 40);
  assert.doesNotMatch(received, /Sort the receipts/);
});

test('the service counts the call', async () => {
  assert.match(await tasks.metrics(), /^chancery_calls_total\{.*create_task.*\} 1$/m);
});

test('doctor passes, and names a fix for a service that is down', async () => {
  assert.doesNotMatch(await firm.cli('doctor'), /FAULT/);
  await tasks.stop();
  await assert.rejects(firm.cli('doctor'), ({ code, stdout }) => {
    assert.match(stdout, /^FAULT .*tasks.*\n +Fix: Start it/m);
    return code === 1;
  });
});

test('doctor names NATS and Postgres when they are down', async () => {
  await firm.backing.nats.stop('SIGKILL');
  await firm.backing.postgres.stop('SIGQUIT');
  await assert.rejects(firm.cli('doctor'), ({ stdout }) => {
    assert.match(stdout, /^FAULT NATS.*\n +Fix: Start NATS/m);
    assert.match(stdout, /^FAULT .*\n +Fix: .*Postgres/m);
    return true;
  });
});

test('every line of the logs is JSON, and none has the token', async () => {
  const readLogs = () => firm.servers.map((server) => server.program.log).join('\n').replaceAll(/\n\s*\n/g, '\n');
  // A healthy process logs nothing. Postgres is down by now, so a call fails and is logged.
  await eventually(async () => {
    await gateway.call(token, 'list_tasks', {}).catch(() => {});
    assert.match(readLogs(), /"level"/);
  });
  await Promise.all(firm.servers.map((it) => it.stop()));
  const log = readLogs();
  assert.ok(lines(log).some((it) => it.level && it.timestamp), log);
  assert.ok(!log.includes(token));
});
