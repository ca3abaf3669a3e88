// An MCP server for the tests: `node backend.mjs REVISION [PORT]`, on stdio if there is no port.
// It is written on the wire, without an SDK, so that it can also misbehave.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setImmediate as turn } from 'node:timers/promises';
import * as suite from './scenarios.mjs';

const { said, form, Refusal } = suite;
const [revision, port] = process.argv.slice(2);
const isStateless = revision === '2026-07-28';
const [listeners, running, asked, sessions] = [new Set(), new Map(), new Map(), new Set()];
const counts = { hanging: 0, cancelled: 0 };

const data = (value) => ({ ...said(JSON.stringify(value)), structuredContent: value });
function add(kind, name) {
  ({ tools, prompts })[kind][name] = () => (kind === 'tools' ? said(name) : { messages: [] });
  for (const send of listeners) send({ method: `notifications/${kind}/list_changed`, params: {} });
  return said('added');
}

const prompts = { ...suite.prompts };
const tools = {
  ...suite.tools,
  test_trigger_tool_change: () => add('tools', `added_${Object.keys(tools).length}`),
  test_trigger_prompt_change: () => add('prompts', `added_${Object.keys(prompts).length}`),
  echo: ({ args }) => data(args),
  write: () => said('written'),
  async pay({ args, signal }) {
    appendFileSync(args.ledger, 'paid\n');
    if (args.after === 'exit') process.exit();
    if (args.after === 'hang') await once(signal, 'abort');
    return said('x'.repeat(args.bytes ?? 1));
  },
  route: ({ headers }) => data(headers),
  inspect: ({ headers, params }) => data({ pid: process.pid, env: process.env, headers, params, ...counts }),
  add_tool: ({ args }) => add('tools', args.name),
  large: ({ args }) => said('x'.repeat(args.bytes)),
  async hang({ signal }) {
    counts.hanging++;
    await once(signal, 'abort');
    counts.hanging--;
    counts.cancelled++;
  },
  async flood({ signal, send }) {
    const notice = { method: 'notifications/message', params: { level: 'info', data: 'x'.repeat(1000) } };
    while (!signal.aborted) await Promise.all([send(notice), turn()]);
  },
  async greet({ ask }) {
    const answer = await ask(form('name'));
    return said(answer.error ? 'Nobody to ask.' : `Hello, ${answer.result.content.name}!`);
  },
  'odd name/é': () => said('odd'),
  faulty: ({ args }) => data(args),
};

const READ_ONLY = ['echo', 'inspect', 'large', 'flood'];
const FAULTY = { oneOf: [{ properties: { any: true, tags: { type: 'array' }, lost: { $ref: '#/nowhere' } } }, { properties: { size: { type: 'strng' } } }] };
const mirrored = (type, header) => ({ type, 'x-mcp-header': header });
const object = (properties) => ({ type: 'object', properties });
const ROUTE = object({ region: mirrored('string', 'Region'), target: object({ shard: mirrored('integer', 'Shard'), owner: object({ name: mirrored('string', 'Owner') }) }) });
const listed = (name) => ({ name, description: `The fixture's ${name}.` });
const listedTool = (name) => ({ ...listed(name), inputSchema: { faulty: FAULTY, route: ROUTE }[name] ?? { type: 'object' }, annotations: { readOnlyHint: READ_ONLY.includes(name) } });
const capabilities = { tools: { listChanged: true }, prompts: { listChanged: true }, resources: {}, completions: {}, logging: {} };

const methods = {
  // In two pages, the second with an item that is no tool at all.
  'tools/list': ({ params }) => {
    const all = Object.keys(tools).map(listedTool);
    return params.cursor ? { tools: [...all.slice(5), { description: 'Nameless.' }] } : { tools: all.slice(0, 5), nextCursor: 'rest' };
  },
  'tools/call': (call) => tools[call.params.name](call),
  'prompts/list': () => ({ prompts: Object.keys(prompts).map(listed) }),
  'prompts/get': (call) => prompts[call.params.name](call),
  'resources/list': () => ({ resources: Object.keys(suite.resources).map((uri) => ({ uri, ...listed(uri.slice(7)) })) }),
  'resources/templates/list': () => ({ resourceTemplates: [{ uriTemplate: 'test://template/{id}/data', ...listed('template') }] }),
  'resources/read': ({ params }) => suite.read(params.uri),
  'completion/complete': ({ params }) => ({ completion: { values: [`${params.argument.value}is`, params.ref.name ?? params.ref.uri] } }),
  ...(isStateless ? { 'server/discover': () => ({ supportedVersions: [revision], capabilities }), 'subscriptions/listen': announce } : {
    initialize: () => ({ protocolVersion: revision, capabilities, serverInfo: { name: 'fixture', version: '1' } }),
  }),
};

async function announce({ send, signal }) {
  listeners.add(send);
  await once(signal, 'abort');
  listeners.delete(send);
}

async function handle(message, send, headers, control = new AbortController()) {
  const { id, method, params = {} } = message;
  if (!method) return asked.get(id)(message);
  if (method === 'notifications/cancelled') return running.get(params.requestId)?.abort();
  if (id === undefined) return;
  running.set(id, control);
  const ask = (request, key = randomUUID()) => new Promise((resolve) => asked.set(key, resolve) && send({ id: key, ...request }));
  try {
    if (!methods[method]) throw new Refusal(-32601, 'Method not found');
    const result = await methods[method]({ params, args: params.arguments ?? {}, meta: params['_meta'] ?? {}, headers, send, ask, signal: control.signal });
    if (result) send({ id, result: isStateless ? { resultType: 'complete', ...result } : result });
  } catch (error) {
    send({ id, error: { code: error.code ?? -32603, message: error.message, data: error.data } });
  }
}

const line = (message) => JSON.stringify({ jsonrpc: '2.0', ...message });
const written = (stream, part) => new Promise((resolve) => stream.write(part, resolve));

async function overHttp(request, response) {
  const control = new AbortController();
  const message = request.method === 'POST' ? await json(request) : {};
  if (message.method === 'initialize') {
    const session = randomUUID();
    sessions.add(session);
    response.setHeader('mcp-session-id', session);
  } else if (!isStateless && !sessions.has(request.headers['mcp-session-id'])) {
    return response.writeHead(request.headers['mcp-session-id'] ? 404 : 400).end();
  }
  // Only the new revision cancels by hanging up.
  if (isStateless || request.method === 'GET') response.on('close', () => control.abort());
  const send = (reply) => {
    if (!reply.method && !response.headersSent) return response.setHeader('content-type', 'application/json').end(line(reply));
    if (!response.headersSent) response.writeHead(200, { 'content-type': 'text/event-stream' });
    return written(response, `data: ${line(reply)}\n\n`);
  };
  if (request.method === 'GET') {
    response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
    return announce({ send, signal: control.signal });
  }
  await handle(message, send, request.headers, control);
  if (!response.headersSent) response.writeHead(202);
  response.end();
}

if (port) {
  const server = createServer(overHttp).listen(Number(port), '127.0.0.1', () => console.log(server.address().port));
} else {
  const send = (message) => written(process.stdout, `${line(message)}\n`);
  if (!isStateless) listeners.add(send);
  createInterface(process.stdin).on('line', (it) => handle(JSON.parse(it), send)).on('close', () => process.exit());
}
