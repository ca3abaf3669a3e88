// story.mjs REVISION http URL TOKEN | story.mjs REVISION stdio COMMAND...: story.json through the TypeScript SDK.
// Once it has listed the tools, the SDK checks every result against its output schema.
import assert from 'node:assert/strict';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import steps from './story.json' with { type: 'json' };

const [revision, kind, target, ...rest] = process.argv.slice(2);
const transport =
  kind === 'http'
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } } })
    : new StdioClientTransport({ command: target, args: rest });
const client = new Client({ name: 'story', version: '1' }, { versionNegotiation: { mode: revision === '2026-07-28' ? 'auto' : 'legacy' } });
await client.connect(transport);
assert.equal(client.getNegotiatedProtocolVersion(), revision);

const { tools } = await client.listTools();
assert.deepEqual(new Set(tools.map((tool) => tool.name)), new Set(steps.map((step) => step.tool)));
for (const step of steps) {
  const result = await client.callTool({ name: step.tool, arguments: step.arguments });
  if (step.fails) assert.ok(result.isError && result.content[0].text.startsWith(step.fails), step.tool);
  else assert.partialDeepStrictEqual(result.structuredContent, step.has);
}

const overview = await client.readResource({ uri: 'tasks://overview' });
assert.equal(JSON.parse(overview.contents[0].text).overdue, 1);
const plan = await client.getPrompt({ name: 'plan_day', arguments: { day: '2031-04-30' } });
assert.match(plan.messages[0].content.text, /December bank statement/);
await client.close();
