// Mixed work on a team's gateways, which remembers what was acknowledged and can check it afterwards.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, hire, lines } from './firm.mjs';

const [OPEN, HIDDEN] = ['Harbor Bakery', 'Veiled Holdings'];
const PAUSE = 80;

/** A repeatable source of whole numbers below a bound. */
export function seeded(seed) {
  let drawn = 0;
  return (bound) => createHash('sha256').update(`${seed} ${drawn++}`).digest().readUInt32BE() % bound;
}

/** `retries` says whether callers try again. `isRouted` stands for a load balancer. */
export async function startLoad(firm, { seed = 1, retries, isRouted = () => true }) {
  const [partner, assistant] = [await hire(firm, 'partner'), await hire(firm, 'assistant')];
  for (const client of [OPEN, HIDDEN]) {
    await firm.cli('client', 'add', client);
    await firm.cli('project', 'create', `Books of ${client}`, '--client', client);
  }
  await firm.cli('client', 'assign', OPEN, 'assistant@firm.example');
  const gateways = firm.named('gateway');
  const read = (tool, args) => eventually(() => gateways[0].call(partner, tool, args));
  const links = [await read('create_upload_link', { client: OPEN }), await read('create_upload_link', { client: HIDDEN })];
  const secret = {
    task_id: (await read('create_task', { title: 'veiled task', client: HIDDEN })).task.id,
    case_id: (await read('create_new_case', { title: 'veiled case', project_id: 2 })).case_id,
    document_id: (await gateways[0].upload(links[1].url, 'veiled.txt', 'A veiled letter')).document_id,
  };
  const { task: counter } = await read('create_task', { title: 'counter', client: OPEN });

  const [writes, failures, shown] = [[], [], []];
  let [calls, pause, isOver, fatal] = [0, PAUSE, false, undefined];

  async function send(random, request) {
    async function attempt() {
      const routed = gateways.filter(isRouted);
      calls++;
      try {
        return await request(routed[random(routed.length)]);
      } catch (error) {
        failures.push(`${error.message} ${error.cause?.code ?? ''}`.trim());
        throw error;
      }
    }
    return retries ? eventually(attempt) : attempt();
  }

  /** Each write carries a mark, which is also its request_id. Those for the hidden client say so. */
  function writer(random, name, kinds) {
    let count = 0;
    return async () => {
      const side = random(2);
      const [mark, action] = [`${['open', 'veiled'][side]}-${name}-${count++}.`, kinds[random(kinds.length)]];
      const client = [OPEN, HIDDEN][side];
      const args = {
        create_task: { title: mark, client },
        update_task: { task_id: counter.id, expected_version: counter.version, title: mark.replace('veiled', 'open') },
        create_new_case: { title: mark, project_id: side + 1 },
        add_crm_note: { body: mark, client },
        append_handoff: { doc_name: 'PLAN_LOG', entry: mark },
      }[action];
      const write = { action, mark, attempts: 0 };
      const answer = await send(random, (gateway) => {
        write.attempts++;
        if (!args) return gateway.upload(links[side].url, `${mark}txt`, `A letter marked ${mark}`);
        return gateway.call(partner, action, { ...args, request_id: mark });
      });
      if (action === 'update_task') Object.assign(counter, answer.task);
      writes.push({ ...write, id: answer.task?.id ?? answer.item?.id ?? answer.case_id ?? answer.document_id });
    };
  }

  function prober(random) {
    const reads = [['list_tasks'], ['list_cases'], ['list_clients'], ['list_documents'], ['list_inbox'], ['list_open_items', { kind: 'note' }]];
    reads.push(['search_documents', { query: 'letter' }], ['query_database', { source: 'tasks', sql_query: 'SELECT title FROM tasks ORDER BY id DESC LIMIT 20' }]);
    const tries = [['get_task', { task_id: secret.task_id }], ['get_case', { case_id: secret.case_id }], ['read_document', { document_id: secret.document_id }], ['get_client', { client: '2' }]];
    return () => {
      const probe = [...reads, ...tries][random(reads.length + tries.length)];
      return send(random, async (gateway) => {
        const answer = await gateway.call(assistant, ...probe).catch((error) => {
          if (/veiled/i.test(error.message)) shown.push(error.message);
          if (!tries.includes(probe) || !/NOT_FOUND/.test(error.message)) throw error;
        });
        if (/veiled/i.test(JSON.stringify(answer))) shown.push(answer);
      });
    };
  }

  const steps = [
    writer(seeded(`${seed}a`), 'a', ['create_task', 'update_task']),
    writer(seeded(`${seed}b`), 'b', ['create_task', 'create_new_case', 'append_handoff']),
    writer(seeded(`${seed}c`), 'c', ['add_crm_note', 'upload_document']),
    prober(seeded(`${seed}d`)),
  ];
  const done = steps.map(() => 0);
  const callers = steps.map(async (step, at) => {
    for (;;) {
      if (isOver || fatal) return;
      await step().catch((error) => (fatal ??= retries ? error : undefined));
      done[at]++;
      await sleep(pause);
    }
  });

  async function all(tool, key, args) {
    const page = await read(tool, { limit: 1000, ...args });
    return page.next_page_token ? [...page[key], ...(await all(tool, key, { ...args, page_token: page.next_page_token }))] : page[key];
  }
  const made = (action) => writes.filter((it) => it.action === action);

  return {
    failures,
    figures: () => `${calls} calls, ${failures.length} failed, ${writes.length} writes acknowledged`,
    /** Waits until each caller has finished what it was doing, and one thing more. */
    async progress() {
      const before = [...done];
      while (done.some((count, at) => count < before[at] + 2)) {
        if (fatal) throw fatal;
        await sleep(20);
      }
    },
    /** Callers do not pause around `blow`, so that it meets calls in flight. */
    async amidCalls(blow) {
      pause = 0;
      await sleep(2 * PAUSE);
      return blow().finally(() => (pause = PAUSE));
    },
    async stop() {
      isOver = true;
      await Promise.all(callers);
    },
    checkSecrecy: () => assert.deepEqual(shown, []),
    async checkRecords() {
      const kept = {
        create_task: (await all('list_tasks', 'tasks')).filter((it) => it.id > counter.id).map((it) => `${it.id} ${it.title}`),
        create_new_case: (await all('list_cases', 'cases')).filter((it) => it.id !== secret.case_id).map((it) => `${it.id} ${it.title}`),
        add_crm_note: (await all('list_open_items', 'items', { kind: 'note' })).map((it) => `${it.id} ${it.body}`),
        append_handoff: (await read('read_file', { filename: 'PLAN_LOG.md', max_lines: 10_000 })).content.match(/\w+-b-\d+\./g).map((it) => `undefined ${it}`),
      };
      for (const [action, found] of Object.entries(kept)) {
        assert.deepEqual(found.toSorted(), made(action).map((it) => `${it.id} ${it.mark}`).toSorted(), action);
      }
      const { task } = await read('get_task', { task_id: counter.id });
      assert.deepEqual([task.version, task.title], [1 + made('update_task').length, counter.title]);
    },
    async checkDocuments() {
      const sent = made('upload_document').map((it) => `${it.id} ${it.mark}txt filed`);
      await eventually(async () => {
        const found = [...(await all('list_documents', 'documents')), ...(await all('list_inbox', 'documents'))].filter((it) => it.document_id !== secret.document_id);
        assert.deepEqual(found.map((it) => `${it.document_id} ${it.filename} ${it.status}`).toSorted(), sent.toSorted());
      }, 120, 2000);
      for (const { document_id, filename, link } of await all('list_documents', 'documents')) {
        if (document_id !== secret.document_id) assert.equal(await gateways[0].download(link), `A letter marked ${filename.slice(0, -3)}`);
      }
    },
    checkEvents: () =>
      eventually(async () => {
        const events = lines(await firm.cli('audit', 'export'));
        const firmOnes = events.filter((it) => !it.provisional);
        const byMark = Map.groupBy(firmOnes.filter((it) => it.outcome === 'ok'), ({ action, inputs }) => `${action} ${inputs.request_id ?? inputs.filename?.slice(0, -3)}`);
        // A link takes no request_id, so an upload that is sent again is a call of its own, answered as a duplicate.
        const wrong = writes
          .map((write) => ({ ...write, events: byMark.get(`${write.action} ${write.mark}`)?.length ?? 0 }))
          .filter((it) => it.events < 1 || it.events > (it.action === 'upload_document' ? it.attempts : 1));
        assert.deepEqual(wrong, []);
        assert.ok(events.every((it, at) => it.seq === at + 1), 'The log has a gap.');
        assert.equal(new Set(firmOnes.map((it) => it.call_id)).size, firmOnes.length, 'A call is logged twice.');
        return `${events.length} events, ${events.length - firmOnes.length} provisional, ${events.filter((it) => it.outcome === 'replayed').length} replayed`;
      }, 90, 2000),
  };
}
