import assert from 'node:assert/strict';
import { test } from 'node:test';
import { team } from './firm.mjs';
import { startLoad } from './load.mjs';

test('a rolling restart fails no call', async (t) => {
  const firm = await team();
  let leaving;
  const load = await startLoad(firm, { retries: false, isRouted: (gateway) => gateway !== leaving });
  t.after(load.stop);
  for (const server of firm.servers.filter((it) => it.name !== 'workspace')) {
    // As a load balancer does, callers send a gateway nothing new from here on. Services get no such help.
    leaving = server;
    if (server.name === 'gateway') await load.progress();
    assert.equal(await load.amidCalls(() => server.stop()), 0, server.program.log);
    await server.start();
    leaving = undefined;
    await load.progress();
    assert.deepEqual(load.failures, [], `while ${server.name} restarted: ${load.failures}`);
  }
  await load.stop();
  t.diagnostic(load.figures());
  assert.deepEqual(load.failures, []);
  load.checkSecrecy();
  await load.checkRecords();
  await load.checkDocuments();
  await load.checkEvents();
});
