// A double press or a retry executes an action once.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { button, callTool, copied, crawl, createInvoice, dialog, dropNextResponse, fetchText, fill, getField, loads, openOffice, press, putDocument, sees, submit } from './office.mjs';

const { signIn } = await openOffice('--demo');
const admin = await signIn('admin@demo.example');
const countTasks = async (search) => Number((await callTool(admin, 'list_tasks', { search })).total);

/** Returns a page whose `Date.now()` stands still until `advanceClock` is called, so that machine load cannot matter. */
async function signInWithFixedClock() {
  const page = await signIn('admin@demo.example');
  let now = Date.now();
  const advanceClock = () => page.clock.setFixedTime((now += 60000));
  await advanceClock();
  return { page, advanceClock };
}

function recordPosts(page) {
  const urls = [];
  page.on('request', (request) => request.method() === 'POST' && urls.push(request.url()));
  return urls;
}

test('a double tap on R rejects one document', async () => {
  const { page, advanceClock } = await signInWithFixedClock();
  await putDocument(admin, createInvoice('R-1', 'Unknown Buyer One'));
  await page.goto(`documents/${await putDocument(admin, createInvoice('R-2', 'Unknown Buyer Two'))}`);
  const posts = recordPosts(page);
  await press(page, 'r');
  await sees(page, 'invoice-R-1.txt', 'h1');
  await page.keyboard.press('r');
  await fetchText(page, 'inbox');
  assert.equal(posts.length, 1);
  await advanceClock();
  await press(page, 'r');
  assert.doesNotMatch(await fetchText(page, 'inbox'), /invoice-R-/);
});

test('a double click in Try a tool writes once, and a later click writes again', async () => {
  const { page, advanceClock } = await signInWithFixedClock();
  await page.goto('tools?tool=create_task');
  await getField(page, 'argument.title').fill('Clicked twice');
  await button(page, 'Call').dblclick();
  await sees(page, 'Clicked twice', '#result');
  await page.locator('form.htmx-request').waitFor({ state: 'detached' });
  await button(page, 'Call').click();
  assert.equal(await countTasks('Clicked twice'), 1);
  await advanceClock();
  await Promise.all([page.waitForResponse('**/dashboard/tools'), button(page, 'Call').click()]);
  assert.equal(await countTasks('Clicked twice'), 2);
});

async function addTaskWithLostResponse(title) {
  await admin.goto('tasks');
  await dropNextResponse(admin, 'do/create_task');
  await button(admin, 'New task').click();
  await fill(admin, 'Add task', { title });
  await sees(admin, 'The connection broke', 'dialog');
}

test('a retry after a lost response makes one task, also after a reload', async () => {
  await addTaskWithLostResponse('Retried at once');
  await submit(admin, 'Add task');
  assert.equal(await countTasks('Retried at once'), 1);

  await addTaskWithLostResponse('Retried after a reload');
  await admin.reload();
  await submit(admin, 'Add task');
  assert.equal(await countTasks('Retried after a reload'), 1);
});

test('an edited retry reports that the first attempt was saved, and keeps the input', async () => {
  await addTaskWithLostResponse('Edited retry');
  await Promise.all([admin.waitForEvent('load'), fill(admin, 'Add task', { title: 'Edited retry, again' })]);
  await sees(admin, 'Your earlier attempt was saved', 'dialog');
  assert.equal(await countTasks('Edited retry'), 1);
  await submit(admin, 'Add task');
  assert.equal(await countTasks('Edited retry, again'), 1);
});

test('a retry from a new login is de-duplicated by the service', async () => {
  await addTaskWithLostResponse('Retried in a new login');
  await signIn('admin@demo.example', admin);
  await admin.goto('tasks');
  await submit(admin, 'Add task');
  assert.equal(await countTasks('Retried in a new login'), 1);
});

test('a retry makes one token, and shows its secret', async () => {
  await admin.goto('tokens');
  const dropped = await dropNextResponse(admin, 'tokens');
  await button(admin, 'New token').click();
  await fill(admin, 'Make token', { email: 'partner@demo.example', label: 'Retried token' });
  await sees(admin, 'The connection broke', 'dialog');
  await button(dialog(admin), 'Make token').click();
  assert(dropped.text.includes(await copied(admin)));
  assert.equal(await admin.locator('tr', { hasText: 'Retried token' }).count(), 1);
});

test('one form that writes to several clients is retried as a whole', async () => {
  await admin.goto('clients');
  await dropNextResponse(admin, 'do/assign_client');
  await admin.getByLabel('Tick all').check();
  await fill(admin, 'Add to team', { email: 'assistant@demo.example' });
  await sees(admin, 'The connection broke', '#notices');
  await loads(admin, () => button(admin, 'Add to team').click());
  assert.equal(await admin.locator('tbody tr', { hasNotText: 'assistant@demo.example' }).count(), 0);
});

test('a resent upload gets the result of its first attempt', async () => {
  const sendFile = async () => {
    const { name, buffer } = createInvoice('U-1', 'Unknown Buyer Three');
    const headers = { 'x-csrf': await admin.locator('body').getAttribute('data-csrf') };
    return (await admin.request.put('upload', { params: { filename: name, request_id: 'upload-1' }, data: buffer, headers })).json();
  };
  const firstResult = await sendFile();
  assert.equal(firstResult.status, 'review');
  assert.deepEqual(await sendFile(), firstResult);
});

test('every POST form has its own request_id, and every editor a version', async () => {
  const requestIds = [];
  for (const [url, html] of await crawl(admin, ['/dashboard'])) {
    for (const [form] of html.matchAll(/<form [^>]*method="post".*?<\/form>/gs)) {
      requestIds.push(form.match(/name="request_id" value="([^"]+)"/)?.[1] ?? assert.fail(`No request_id on ${url}: ${form}`));
      if (/action="[^"]*(update_|_document|archive_|restore_|deactivate_|corrections)/.test(form)) assert.match(form, /name="expected_version" value="[1-9]/, url);
    }
  }
  assert(requestIds.length > 50);
  assert.equal(new Set(requestIds).size, requestIds.length);
});
