// The official conformance suite, through the gateway.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { Gateway, here, httpBackend, listen, NEW, newFolder, OLD, run } from './gateway.mjs';

const ASKS = 'the answer to a request in mid-call comes in a POST of its own, which only a session ties to the call';
const SUBSCRIBES = 'a subscription lives in a session';
const NEEDS_A_SESSION = {
  'tools-call-sampling': ASKS,
  'tools-call-elicitation': ASKS,
  'elicitation-sep1034-defaults': ASKS,
  'elicitation-sep1330-enums': ASKS,
  'resources-subscribe': SUBSCRIBES,
  'resources-unsubscribe': SUBSCRIBES,
  'server-sse-multiple-streams': 'it checks nothing without a session id, and warns',
};

const gateway = await Gateway.serve({ fixture: { mcp: (await httpBackend(NEW)).mcp, prefix: false } });

// The suite sends no token. Every other header passes as it is, Host too.
const proxy = createServer((incoming, outgoing) => {
  const headers = { ...incoming.headers, authorization: `Bearer ${gateway.token}` };
  const onward = request(gateway.url, { method: incoming.method, headers }, (reply) => {
    outgoing.writeHead(reply.statusCode, reply.headers).flushHeaders();
    reply.pipe(outgoing);
  });
  incoming.pipe(onward).on('error', () => outgoing.destroy());
  outgoing.on('close', () => onward.destroy());
});
const url = `http://127.0.0.1:${await listen(proxy)}/mcp`;

/** Each scored scenario, with the checks of it that failed, warned or were skipped. */
async function shortfalls(revision) {
  const [suite, folder] = [here('../node_modules/@modelcontextprotocol/conformance'), newFolder()];
  const args = [join(suite, 'dist/index.js'), 'server', '--url', url, '--requirements', revision, '-o', folder];
  await run(process.execPath, args, { timeout: 120_000 }).catch((error) => assert.equal(error.code, 1, error));
  const scored = readFileSync(join(suite, `requirements/${revision}.yaml`), 'utf8').match(/^server:\n((?: +- .*\n)+)/m)[1].match(/\w[\w-]+/g);
  return scored.map((scenario) => {
    const results = readdirSync(folder).find((it) => it.match(/^server-(.*)-\d{4}-\d\d-\d\dT/)[1] === scenario);
    const checks = JSON.parse(readFileSync(join(folder, results, 'checks.json')));
    assert.notEqual(checks.length, 0, scenario);
    return { scenario, checks: checks.filter((it) => !['SUCCESS', 'INFO'].includes(it.status)).map((it) => `${it.id}: ${it.errorMessage}`) };
  });
}

test(`all 37 scored scenarios of ${NEW} pass`, async () => {
  const all = await shortfalls(NEW);
  assert.equal(all.length, 37);
  assert.deepEqual(all.filter((it) => it.checks.length), []);
});

test(`of the 30 of ${OLD}, all pass that need no session`, async () => {
  const all = await shortfalls(OLD);
  assert.equal(all.length, 30);
  assert.deepEqual(new Set(all.filter((it) => it.checks.length).map((it) => it.scenario)), new Set(Object.keys(NEEDS_A_SESSION)));
});
