// One upstream fails, the others go on, and it recovers by itself.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertFails, eventually, Gateway, httpBackend, NEW, OLD, overStdio, text } from './gateway.mjs';

let remote = await httpBackend(NEW);
const brief = { timeout_seconds: 1.5, refresh_seconds: 0.5 };
const gateway = await Gateway.serve({
  remote: { mcp: remote.mcp, ...brief },
  child: { ...overStdio(OLD), ...brief },
  sound: overStdio(NEW),
  narrow: { mcp: remote.mcp, calls_at_once: 1 },
  absent: { command: ['./no-such-program'] },
});
let client = await gateway.client();

const answers = async (name) => assert.equal(text(await client.call(`${name}_write`)), 'written');
const recovers = (name) => eventually(() => answers(name));

/** Calls the sound upstream and a built-in tool for as long as `calls` take, and gives their results. */
async function besideOthers(calls) {
  const all = Promise.all(calls);
  do {
    await answers('sound');
    assert.ok((await client.call('whoami')).structuredContent);
  } while (!(await Promise.race([all, undefined])));
  return all;
}
const several = (tool, length) => Array.from({ length }, () => client.call(tool));

for (const name of ['remote', 'child']) {
  test(`${name}: hung calls time out and open the breaker, which closes again`, async () => {
    const { pid } = (await client.call(`${name}_inspect`)).structuredContent;
    process.kill(pid, 'SIGSTOP');
    try {
      for (const result of await besideOthers(several(`${name}_echo`, 8))) assertFails(result, /^DEADLINE_EXCEEDED/);
      assertFails(await client.call(`${name}_echo`), /^UNAVAILABLE.*not sent/);
    } finally {
      process.kill(pid, 'SIGCONT');
    }
    await recovers(name);
  });

  test(`${name}: a flood is cut off`, async () => {
    for (const result of await besideOthers(several(`${name}_flood`, 3))) assertFails(result, /^(DEADLINE_EXCEEDED|REPLY_TOO_LARGE)/);
    await recovers(name);
  });
}

test('calls past calls_at_once are refused', async () => {
  const control = new AbortController();
  const ended = assert.rejects(client.call('narrow_hang', {}, { signal: control.signal }));
  await eventually(async () => assert.equal((await client.call('remote_inspect')).structuredContent.hanging, 1));
  assertFails(await client.call('narrow_echo'), /^RESOURCE_EXHAUSTED/);
  control.abort();
  await Promise.all([ended, recovers('narrow')]);
});

test('a killed server keeps its tools listed, even over a restart, and is used again when it is back', async () => {
  const names = await client.names('remote_');
  await remote.end('SIGKILL');
  for (const result of await besideOthers(several('remote_echo', 8))) assertFails(result, /^UNAVAILABLE/);
  assert.deepEqual(await client.names('remote_'), names);

  await gateway.child.end();
  client = await (await gateway.start()).client();
  assert.deepEqual(await client.names('remote_'), names);
  assertFails(await client.call('remote_echo'), /^UNAVAILABLE/);
  remote = await httpBackend(NEW, remote.port);
  await recovers('remote');
});

test('a server that comes back in the other revision is followed', async () => {
  for (const revision of [OLD, NEW]) {
    await remote.end('SIGKILL');
    remote = await httpBackend(revision, remote.port);
    await recovers('remote');
  }
});

test('a program that cannot start is named in the log', () => assert.match(gateway.log, /cannot start .\/no-such-program/));
