// What an upstream gets from Chancery: names, roles, narrowing and audit.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertFails, eventually, Gateway, httpBackend, NEW, OLD, text } from './gateway.mjs';

const { mcp } = await httpBackend(NEW);
const allow = ['echo', 'write', 'hang', 'inspect', 'test_error_handling', 'test_simple_prompt', 'test://*'];
const gateway = await Gateway.serve({
  closed: { mcp, allow, hide: ['test://static-binary'], timeout_seconds: 5 },
  open: { mcp, allow: ['echo', 'write'], roles: ['assistant', 'partner'] },
});
await gateway.cli('user', 'add', 'sam@firm.example', '--role', 'assistant');
const assistant = await gateway.cli('token', 'create', 'sam@firm.example');
const narrowed = (...flags) => gateway.cli('token', 'create', 'partner@firm.example', ...flags);
const client = await gateway.client();

/** The action, outcome and reason of each event that `work` leaves. */
async function eventsOf(work) {
  // Reads are logged in batches, so a marker shows when the log has caught up.
  const mark = async () => {
    const marker = crypto.randomUUID();
    await (await gateway.client()).call('open_echo', { marker });
    return eventually(async () => {
      const events = await gateway.events();
      return events.slice(0, events.findIndex((it) => JSON.stringify(it).includes(marker)) + 1 || assert.fail('not logged yet'));
    });
  };
  const { length } = await mark();
  await work();
  return (await mark()).slice(length, -1).filter((it) => !it.action.endsWith('_audit_log')).map((it) => [it.action, it.outcome, it.reason].join(' ').trim()).toSorted();
}

const ways = {
  'a role': [{ token: assistant }, ['open_echo', 'open_write'], 'closed_echo'],
  'a read-only endpoint': [{ path: '/readonly' }, ['closed_echo', 'closed_inspect', 'open_echo'], 'open_write'],
  'a read-only token': [{ token: await narrowed('--read-only') }, ['closed_echo', 'closed_inspect', 'open_echo'], 'open_write'],
  "an endpoint's toolsets": [{ path: '/tasks+open' }, ['open_echo', 'open_write'], 'closed_echo'],
  "a token's toolsets": [{ token: await narrowed('--toolsets', 'open') }, ['open_echo', 'open_write'], 'closed_echo'],
};
for (const [way, [options, offered, refused]] of Object.entries(ways)) {
  test(`the list and the calls are narrowed by ${way}, at /mcp/compact too`, async () => {
    const upstreams = (names) => names.filter((it) => /^(open|closed)_/.test(it)).toSorted();
    const [full, compact] = await Promise.all([gateway.client(options), gateway.client({ ...options, path: `/compact${options.path ?? ''}` })]);
    assert.deepEqual(upstreams(await full.names()), offered);
    assert.deepEqual(upstreams((await compact.call('find_tools')).structuredContent.tools.map((it) => it.name)), offered);
    assertFails(await full.call(refused), /^PERMISSION_DENIED/);
    assertFails(await compact.call('call_tool', { name: refused }), /^PERMISSION_DENIED/);
    assertFails(await compact.call('describe_tool', { name: refused }), /^NOT_FOUND/);
  });
}

test('roles hold for prompts and resources', async () => {
  const caller = await gateway.client({ token: assistant });
  assert.doesNotMatch(JSON.stringify([await caller.listPrompts(), await caller.listResources(), await caller.listResourceTemplates()]), /closed_|test:/);
  await assert.rejects(caller.getPrompt({ name: 'closed_test_simple_prompt' }), /PERMISSION_DENIED/);
  await assert.rejects(caller.readResource({ uri: 'test://static-text' }), /PERMISSION_DENIED/);
});

test('a hidden resource cannot be read', async () => {
  assert.ok(!(await client.listResources()).resources.some((it) => it.uri === 'test://static-binary'));
  await assert.rejects(client.readResource({ uri: 'test://static-binary' }), /no resource/);
});

test('/mcp/compact finds, describes and calls', async () => {
  const compact = await gateway.client({ path: '/compact', revision: OLD });
  assert.deepEqual(await compact.names(), ['call_tool', 'describe_tool', 'find_tools']);
  assert.equal((await compact.call('find_tools', { query: 'create a task' })).structuredContent.tools[0].name, 'create_task');
  assert.equal((await compact.call('describe_tool', { name: 'open_echo' })).structuredContent.description, "The fixture's echo.");
  assert.deepEqual((await compact.call('call_tool', { name: 'open_echo', arguments: { a: 1 } })).structuredContent, { a: 1 });
  assert.match(text(await compact.call('call_tool', { name: 'whoami' })), /partner@firm.example/);
  assertFails(await compact.call('call_tool', { name: 'nothing' }), /^NOT_FOUND/);
});

test('the command line lists and calls them', async () => {
  assert.match(await gateway.cli('tools'), /closed_echo/);
  assert.deepEqual(JSON.parse(await gateway.cli('call', 'closed_echo', '{"a": 1}')), { a: 1 });
  assert.match(await gateway.cli('call', 'closed_write'), /written/);
});

test('each call leaves exactly one event', async () => {
  const [old, compact, sam] = await Promise.all([{ revision: OLD }, { path: '/compact' }, { token: assistant }].map((it) => gateway.client(it)));
  const events = await eventsOf(async () => {
    await client.call('closed_echo');
    await old.call('closed_write');
    await compact.call('call_tool', { name: 'open_write' });
    await client.call('closed_test_error_handling');
    await sam.call('closed_inspect');
    await client.getPrompt({ name: 'closed_test_simple_prompt' });
    await client.readResource({ uri: 'test://static-text' });
  });
  assert.deepEqual(events, [
    'closed_echo ok',
    'closed_inspect denied PERMISSION_DENIED',
    'closed_read_resource ok',
    'closed_test_error_handling error UPSTREAM_ERROR',
    'closed_test_simple_prompt ok',
    'closed_write ok',
    'open_write ok',
  ]);
});

test('a write leaves one event when it is cancelled, and when the gateway is killed in mid-call', async () => {
  const hangs = async () => (await gateway.events()).filter((it) => it.action === 'closed_hang').map((it) => `${it.outcome} ${it.reason}`);
  const control = new AbortController();
  for (const [earlier, interrupt] of [() => control.abort(), async () => (await gateway.child.end('SIGKILL'), gateway.start())].entries()) {
    const ended = assert.rejects(client.call('closed_hang', {}, earlier ? {} : { signal: control.signal }));
    await eventually(async () => assert.equal((await client.call('closed_inspect')).structuredContent.hanging, 1));
    await Promise.all([interrupt(), ended]);
    await eventually(async () => assert.deepEqual(await hangs(), Array(earlier + 1).fill('error INTERRUPTED')));
  }
});

test('a clash of names stops the start, and names both sides', async () => {
  const bare = { mcp, prefix: false, allow: ['echo'] };
  await assert.rejects(Gateway.serve({ first: bare, second: bare }), /exit code 1(?=.*`echo` of the upstream first)(?=.*`echo` of the upstream second)/s);
  await assert.rejects(Gateway.serve({ first: { ...bare, rename: { echo: 'whoami' } } }), /Chancery's own tool and `echo` of the upstream first/);
});
