// A replica that stops responding is ejected, and used again once it responds.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, hire, ONE_EACH, runWhileFrozen, team } from './firm.mjs';

// A call that waits for the frozen replica to time out misses this deadline, and fails.
const firm = await team({ replicas: { ...ONE_EACH, tasks: 2 }, settings: { CHANCERY_LIMITS__CALL_SECONDS: '6' } });
const [[gateway], [first, second]] = [firm.named('gateway'), firm.named('tasks')];
const token = await hire(firm, 'partner');
const createTask = () => gateway.call(token, 'create_task', { title: 'Sort the receipts' });
const listTasks = () => gateway.call(token, 'list_tasks');
const getCallCounts = async (server) => (await server.metrics()).match(/^.*calls_total.*_tasks?".*$/gm)?.join();

async function waitUntilUsed(server) {
  const before = await getCallCounts(server);
  await eventually(async () => {
    await listTasks();
    assert.notEqual(await getCallCounts(server), before);
  }, 30);
}

async function runWhileFrozenIdle(server, action) {
  // Longer than a response counts as evidence of health. The outbox's transactions have ended by then too.
  await sleep(1500);
  return runWhileFrozen(server.program, action);
}

async function callRepeatedly(call) {
  for (let count = 0; count < 6; count++) await call();
}

test('a read fails over, and later writes avoid the replica until it responds', async () => {
  for (const server of [first, second]) await waitUntilUsed(server);
  await runWhileFrozenIdle(first, async () => {
    await callRepeatedly(listTasks);
    await callRepeatedly(createTask);
  });
  await waitUntilUsed(first);
  assert.equal((await listTasks()).total, 6);
});

test('no write goes to a replica that went silent while it was idle', async () => {
  await runWhileFrozenIdle(second, () => callRepeatedly(createTask));
  await waitUntilUsed(second);
  assert.equal((await listTasks()).total, 12);
});
