// Nothing that a user typed, ticked or dropped is lost.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { button, callTool, create, createInvoice, dialog, fetchText, file, fill, follow, getField, interceptRequests, link, loads, openOffice, postForm, press, putDocument, sees, submit, waitUntil } from './office.mjs';

const { visitor, signIn } = await openOffice('--demo');
const admin = await signIn('admin@demo.example');
const getInput = (label) => admin.getByLabel(label, { exact: true });
const createFiles = (prefix, count) => Array.from({ length: count }, (_, index) => file(`${prefix}-${index}.txt`, `Memo ${prefix} number ${index}.`));
const countInInbox = async (prefix) => (await callTool(admin, 'list_inbox', { limit: 1000 })).documents.filter(({ filename }) => filename.startsWith(prefix)).length;

test('uploads continue after leaving the inbox', async (t) => {
  await admin.goto('inbox');
  let stalledCount = 0;
  t.after(() => admin.unrouteAll());
  await interceptRequests(admin, '**/dashboard/upload?*', (route) => (stalledCount++ < 3 ? undefined : route.continue()));
  await admin.locator('.drop input').setInputFiles(createFiles('batch', 8));
  await waitUntil('three uploads have stalled', () => stalledCount === 3);
  await follow(admin, 'Tasks');
  await waitUntil('all 8 files have arrived', async () => (await countInInbox('batch')) === 8);
  await admin.locator('#resumed-uploads .badge').nth(7).waitFor();
  await follow(admin, 'Inbox');
  assert.equal(await admin.locator('.uploads li').count(), 0);
});

test('a failed upload can be retried', async () => {
  await admin.goto('inbox');
  await interceptRequests(admin, '**/dashboard/upload?*', (route) => route.abort(), { times: 1 });
  await admin.locator('.drop input').setInputFiles(createFiles('retried', 1));
  await button(admin, 'Retry').click();
  await sees(admin, 'retried-0.txt', '#waiting');
});

test('a client is asked before closing the upload page with unsent files', async () => {
  const client = await visitor((await callTool(admin, 'create_upload_link', { client: 1 })).url);
  await interceptRequests(client, '**/upload/*?filename=*', () => {});
  await client.locator('h1').click();
  await client.locator('.drop input').setInputFiles(createFiles('stalled', 1));
  await client.locator('.uploads progress').waitFor();
  const [prompt] = await Promise.all([client.waitForEvent('dialog'), client.close({ runBeforeUnload: true })]);
  assert.equal(prompt.type(), 'beforeunload');
});

test('Enter saves every edited field of a document, or none if one is invalid', async () => {
  const id = await putDocument(admin, createInvoice('E-1', 'Unknown Buyer One'));
  await admin.goto(`documents/${id}`);
  await getInput('Issuer').fill('Quill and Sons');
  await getInput('Total').fill('not an amount');
  await admin.keyboard.press('Enter');
  await admin.locator('.toast.bad').waitFor();
  assert.doesNotMatch(await fetchText(admin, `documents/${id}`), /Quill and Sons/);
  await getInput('Total').fill('12.50');
  await press(admin, 'Enter');
  const { fields } = await callTool(admin, 'extract_document', { document_id: id });
  const corrected = fields.filter(({ confidence }) => confidence === 1).map(({ name, value }) => [name, value]);
  assert.deepEqual(Object.fromEntries(corrected), { issuer: 'Quill and Sons', total: '12.50' });
  assert.equal(await admin.locator('.draft').count(), 0);
});

test("filing saves the document's pending corrections, also after a mistyped client", async () => {
  const id = await putDocument(admin, createInvoice('E-2', 'Unknown Buyer Two'));
  await admin.goto(`documents/${id}`);
  await getInput('Total').fill('77.00');
  await fill(admin, 'File', { client: 'No such client' });
  await admin.locator('.toast.bad').waitFor();
  await submit(admin, 'File', { client: '1' });
  assert.equal(await admin.locator('#drafts a').count(), 0);
  await admin.goto(`documents/${id}`);
  await sees(admin, 'Filed', 'main header');
  assert.equal(await getInput('Total').getAttribute('value'), '77.00');
});

test("archiving saves the task's pending edits", async () => {
  await admin.goto('tasks/2');
  await getField(admin, 'description').fill('Typed before archiving');
  await submit(admin, 'Archive');
  const { task } = await callTool(admin, 'get_task', { task_id: 2 });
  assert.deepEqual([task.archived, task.description], [true, 'Typed before archiving']);
});

test('unsaved edits survive another form and navigation, until they are discarded', async () => {
  await admin.goto('cases/1');
  const original = await getField(admin, 'description').inputValue();
  await getField(admin, 'description').fill('Half a thought');
  await create(admin, 'New task', 'Add task', { title: 'Added meanwhile' });
  assert.equal(await getField(admin, 'description').inputValue(), 'Half a thought');
  await follow(admin, 'Inbox');
  await loads(admin, () => admin.locator('#drafts a').click());
  assert.equal(await getField(admin, 'description').inputValue(), 'Half a thought');
  await button(admin, 'Discard').click();
  await admin.reload();
  assert.equal(await getField(admin, 'description').inputValue(), original);
});

test('Cancel discards what a dialog holds', async () => {
  await admin.goto('tasks');
  await button(admin, 'New task').click();
  await getField(admin, 'title').fill('Never mind');
  await button(dialog(admin), 'Cancel').click();
  await admin.reload();
  assert.equal(await dialog(admin).count(), 0);
  assert.equal(await getField(admin, 'title').inputValue(), '');
});

test('input survives an ended login, and is not shown to the next user', async () => {
  const page = await signIn('assistant@demo.example');
  const submitAfterLoginEnds = async (title) => {
    await page.goto('tasks');
    await button(page, 'New task').click();
    await page.context().clearCookies();
    await Promise.all([page.waitForURL(/sign-in/), fill(page, 'Add task', { title, description: 'Details' })]);
  };
  await submitAfterLoginEnds('Typed while signed out');
  await signIn('assistant@demo.example', page);
  await page.goto('tasks');
  assert.equal(await getField(page, 'title').inputValue(), 'Typed while signed out');
  await submit(page, 'Add task');
  await link(page, 'Typed while signed out').waitFor();

  await submitAfterLoginEnds('Private to the assistant');
  await signIn('partner@demo.example', page);
  await page.goto('tasks');
  assert.equal(await getField(page, 'title').inputValue(), '');
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify(sessionStorage)), /Private to the assistant/);
});

test('a search keeps the ticks and the list of a checklist', async () => {
  for (const name of ['Aardvark Ltd', 'Zebra Ltd']) await postForm(admin, 'add_client', { name });
  await admin.goto('checklist');
  await admin.getByRole('checkbox', { name: 'Aardvark Ltd' }).check();
  await getField(admin, 'bodies').fill('Payroll summary\nLease');
  for (const search of ['no such client', 'zebra']) {
    await getField(admin, 'search').fill(search);
    await press(admin, 'Enter');
  }
  assert.equal(await getField(admin, 'bodies').inputValue(), 'Payroll summary\nLease');
  await admin.getByRole('checkbox', { name: 'Zebra Ltd' }).check();
  await fill(admin, 'Make the messages');
  await sees(admin, '2 messages to send', 'dialog');
  assert.deepEqual(await dialog(admin).locator('summary strong').allTextContents(), ['Aardvark Ltd', 'Zebra Ltd']);
  await loads(admin, () => button(admin, 'Done').click());
  assert.equal(await admin.locator('main :checked:not(option)').count(), 0);
});
