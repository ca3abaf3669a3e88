// MCP servers of both revisions, over HTTP and stdio, for clients of both.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { assertFails, BINARY, connect, env, eventually, Gateway, httpBackend, NEW, OLD, overStdio, PARTNER, text } from './gateway.mjs';

const [oldHttp, newHttp] = await Promise.all([httpBackend(OLD), httpBackend(NEW)]);
const backends = { oldhttp: { mcp: oldHttp.mcp }, newhttp: { mcp: newHttp.mcp }, oldstdio: overStdio(OLD), newstdio: { ...overStdio(NEW), env: { ITS_KEY: 'its-own' } } };
// Without regular looks, a change can only be known from its announcement.
const quiet = Object.entries(backends).map(([name, it]) => [name, { ...it, refresh_seconds: 3600, reply_bytes: 100_000 }]);
const own = { mcp: newHttp.mcp, token: 'its-own', headers: { 'x-team': 'tax' }, name_caller: true };
const gateway = await Gateway.serve({ ...Object.fromEntries(quiet), own }, { CHANCERY_WEATHER__API_KEY: 'our-secret', CLOUD_KEY: 'our-secret' });

const stdio = (revision) => connect(new StdioClientTransport({ command: BINARY, args: ['stdio', '--data', gateway.data], env }), revision);
const [client, oldClient, piped] = await Promise.all([gateway.client(), gateway.client({ revision: OLD }), stdio(OLD)]);
const inspect = async (name) => (await client.call(`${name}_inspect`)).structuredContent;
const asked = await gateway.client({ capabilities: { elicitation: {} } });
asked.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: { name: 'Ada' } }));

for (const name of Object.keys(backends)) {
  describe(name, () => {
    test('tools, progress, prompts and completion pass', async () => {
      for (const caller of [client, oldClient, piped]) {
        assert.deepEqual((await caller.call(`${name}_echo`, { a: [1, 'é'] })).structuredContent, { a: [1, 'é'] });
        assert.deepEqual((await caller.call(`${name}_test_multiple_content_types`)).content.map((it) => it.type), ['text', 'image', 'resource']);
        const heard = [];
        await caller.call(`${name}_test_tool_with_progress`, {}, { onprogress: (it) => heard.push(it.progress) });
        assert.deepEqual(heard.slice(0, 2), [0, 50]);
        const prompt = `${name}_test_prompt_with_arguments`;
        assert.match((await caller.getPrompt({ name: prompt, arguments: { arg1: 'a', arg2: 'b' } })).messages[0].content.text, /'a'.*'b'/);
        const { completion } = await caller.complete({ ref: { type: 'ref/prompt', name: prompt }, argument: { name: 'arg1', value: 'par' } });
        assert.deepEqual(completion.values, ['paris', 'test_prompt_with_arguments']);
      }
    });

    test('resources and templates pass, marked where another upstream has the same URI', async () => {
      const marker = name === 'newhttp' ? '' : `${name}+`;
      assert.ok((await client.listResources()).resources.some((it) => it.uri === `${marker}test://static-text`));
      const uri = `${marker}test://template/7/data`;
      const { contents: [content] } = await client.readResource({ uri });
      assert.deepEqual([content.uri, JSON.parse(content.text).id], [uri, '7']);
    });

    test('a cancelled call is cancelled at the server', async () => {
      for (const caller of [client, piped]) {
        const control = new AbortController();
        const ended = assert.rejects(caller.call(`${name}_hang`, {}, { signal: control.signal }));
        await eventually(async () => assert.equal((await inspect(name)).hanging, 1));
        control.abort();
        await Promise.all([ended, eventually(async () => assert.equal((await inspect(name)).hanging, 0))]);
      }
    });

    test('a new tool is announced to a subscriber and to a stdio client', async () => {
      const heard = new Set();
      for (const caller of [client, piped]) caller.setNotificationHandler('notifications/tools/list_changed', () => heard.add(caller));
      const subscription = await client.listen({ toolsListChanged: true });
      await client.call(`${name}_add_tool`, { name: 'fresh' });
      await eventually(async () => assert.deepEqual([heard.size, await client.names(`${name}_fresh`)], [2, [`${name}_fresh`]]));
      assert.equal(text(await piped.call(`${name}_fresh`)), 'fresh');
      await subscription.close();
    });

    test('a reply over the limit fails alone', async () => {
      assertFails(await client.call(`${name}_large`, { bytes: 200_000 }), /^REPLY_TOO_LARGE/);
      assert.equal(text(await client.call(`${name}_large`, { bytes: 50_000 })).length, 50_000);
    });

    test("neither the caller's token nor a secret of ours gets there", async () => {
      const { headers, params, env: variables } = await inspect(name);
      const seen = JSON.stringify([headers, params, name.endsWith('stdio') && variables]);
      for (const secret of [gateway.token, PARTNER, 'authorization', 'our-secret', 'CHANCERY_']) assert.ok(!seen.includes(secret), secret);
    });

    if (name.startsWith('new')) {
      test('input-required round trips pass', async () => {
        assert.match(text(await asked.call(`${name}_test_input_required_result_request_state`)), /state-ok.*Ada/);
      });
    } else {
      test('a question in mid-call reaches a new client as input_required, and is declined for others', async () => {
        assert.equal(text(await asked.call(`${name}_greet`)), 'Hello, Ada!');
        for (const caller of [client, oldClient]) assert.equal(text(await caller.call(`${name}_greet`)), 'Nobody to ask.');
      });

      test('a question left open does not keep the next from being asked', async () => {
        assert.equal((await asked.call(`${name}_greet`, {}, { allowInputRequired: true })).resultType, 'input_required');
        assert.equal(text(await asked.call(`${name}_greet`)), 'Hello, Ada!');
      });
    }
  });
}

test('a server gets its own credentials', async () => {
  const { headers } = await inspect('own');
  assert.deepEqual([headers.authorization, headers['x-team'], headers['chancery-user']], ['Bearer its-own', 'tax', PARTNER]);
  assert.equal((await inspect('newstdio')).env.ITS_KEY, 'its-own');
});

test('x-mcp-header arguments are mirrored at any depth', async () => {
  const getHeaders = async (args) => Object.entries((await client.call('own_route', args)).structuredContent).filter(([name]) => name.startsWith('mcp-param-'));
  assert.deepEqual(Object.fromEntries(await getHeaders({ region: 'eu', target: { shard: 7, owner: { name: 'é' } } })), {
    'mcp-param-region': 'eu',
    'mcp-param-shard': '7',
    'mcp-param-owner': '=?base64?w6k=?=',
  });
  assert.deepEqual(await getHeaders({ target: { shard: null } }), []);
});

test('a faulty schema is mended, an odd name made valid, and a nameless tool left out', async () => {
  const tools = await oldClient.tools();
  const properties = { any: {}, tags: { type: 'array', items: {} }, lost: {}, size: {} };
  assert.deepEqual(tools.find((it) => it.name === 'own_faulty').inputSchema, { type: 'object', properties });
  for (const { name } of tools) assert.match(name, /^[\w-]{1,51}$/);
  assert.equal(text(await client.call('own_odd_name__')), 'odd');
  assert.match(gateway.log, /`faulty` was mended/);
  assert.match(gateway.log, /left out: it has no name/);
});

test('a killed child is started again', async () => {
  for (const name of ['oldstdio', 'newstdio']) {
    const { pid } = await inspect(name);
    const cutOff = client.call(`${name}_hang`);
    await eventually(async () => assert.equal((await inspect(name)).hanging, 1));
    process.kill(pid, 'SIGKILL');
    assertFails(await cutOff, /^UNAVAILABLE/);
    await eventually(async () => assert.notEqual((await inspect(name)).pid, pid));
  }
});

test('an old server that has forgotten its session costs no call', async () => {
  await oldHttp.end();
  await httpBackend(OLD, oldHttp.port);
  assert.equal(text(await client.call('oldhttp_write')), 'written');
});

test('the children end with the gateway', async () => {
  const { pid } = await inspect('newstdio');
  await piped.close();
  await gateway.child.end();
  await eventually(() => assert.throws(() => process.kill(pid, 0), { code: 'ESRCH' }));
});
