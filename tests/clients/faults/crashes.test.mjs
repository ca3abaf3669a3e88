// Kills every process in turn, and makes some go silent, under load.
// SEED picks the order and the work; FAULTS is how many, by default one round.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { newFolder } from '../deployment/backing.mjs';
import { eventually, runWhileFrozen, team } from './firm.mjs';
import { seeded, startLoad } from './load.mjs';

const seed = process.env.SEED ?? '1';
const random = seeded(seed);
const firm = await team({ hasPostgresProxy: true });
const { backing } = firm;
const outage = () => sleep(100 + random(500));

const crash = (server) => async (load) => {
  await load.amidCalls(() => server.stop('SIGKILL'));
  await outage();
  await server.start();
};

function killPostgres() {
  const { pid } = backing.postgres.child;
  // Stopped first, so that it neither starts nor reaps a child meanwhile.
  process.kill(pid, 'SIGSTOP');
  for (const child of readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g)) process.kill(Number(child), 'SIGKILL');
  return backing.postgres.stop('SIGKILL');
}

async function crashPostgres(load) {
  await load.amidCalls(killPostgres);
  await outage();
  backing.postgres = await eventually(backing.postgres.again);
}

async function crashNats(load) {
  await load.amidCalls(() => backing.nats.stop('SIGKILL'));
  await outage();
  backing.nats = await backing.nats.again();
}

/** With the audit service down first, so that what NATS loses is not in the log yet. */
async function emptyNats(load) {
  await Promise.all(firm.named('audit').map((it) => it.stop('SIGKILL')));
  for (let turn = 0; turn < 3; turn++) await load.progress();
  await backing.nats.stop('SIGKILL');
  backing.nats = await backing.nats.emptied();
  await Promise.all(firm.named('audit').map((it) => it.start()));
}

/** Work must go on during the freeze, not only after it. */
const freeze = (getProgram) => (load) => runWhileFrozen(getProgram(), load.progress);
const silencePostgres = (load) => load.amidCalls(async () => backing.postgresProxy.silenceConnections());

function createRound() {
  // A load balancer has to route around a gateway, and workspace has no second replica.
  const replicas = firm.servers.filter(({ name }) => !['gateway', 'workspace'].includes(name));
  const frozen = replicas[random(replicas.length)];
  return [
    ...firm.servers.map((server) => [server.name, crash(server)]),
    ['Postgres', crashPostgres],
    ['NATS', crashNats],
    [`${frozen.name}, frozen`, freeze(() => frozen.program)],
    ['NATS, frozen', freeze(() => backing.nats)],
    ['Postgres connections, silent', silencePostgres],
  ];
}

const plan = [];
const count = Number(process.env.FAULTS ?? createRound().length + 1);
while (plan.length < count - 1) {
  const left = createRound();
  while (left.length && plan.length < count - 1) plan.push(...left.splice(random(left.length), 1));
}
plan.splice(random(count), 0, ["NATS's storage", emptyNats]);

test(`${count} faults with SEED=${seed}`, async (t) => {
  const load = await startLoad(firm, { seed, retries: true });
  t.after(load.stop);
  const checkpoint = join(newFolder(), 'checkpoint');
  await t.test('work goes on after each', async () => {
    for (const [at, [name, fault]] of plan.entries()) {
      if (at === count >> 1) writeFileSync(checkpoint, `${await eventually(() => firm.cli('audit', 'checkpoint'))}\n`);
      await fault(load).then(load.progress).catch((cause) => {
        throw new Error(`No recovery from fault ${at + 1}, of ${name}.`, { cause });
      });
    }
  });
  await load.stop();
  t.diagnostic(load.figures());
  for (const [text, same] of Map.groupBy(load.failures, (it) => it.replace(/^\w+: /, ''))) t.diagnostic(`${same.length} × ${text}`);

  await t.test('no process ended by itself', () => {
    for (const { program } of firm.servers) assert.equal(program.child.exitCode ?? program.child.signalCode, null, program.log);
  });
  await t.test('no hidden record was shown', load.checkSecrecy);
  await t.test('no acknowledged write is lost or doubled', load.checkRecords);
  await t.test('each upload is filed once, with its bytes', load.checkDocuments);
  await t.test('each write has one event', async () => t.diagnostic(await load.checkEvents()));
  await t.test('the log verifies against a checkpoint from halfway', async () => assert.match(await firm.cli('audit', 'verify', '--checkpoint', checkpoint), /^OK/));
});
