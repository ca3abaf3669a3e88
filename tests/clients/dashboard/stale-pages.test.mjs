// A page that was rendered before a colleague's change cannot undo that change.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { button, callTool, create, createInvoice, dialog, fill, follow, getField, openOffice, putDocument, sees, submit } from './office.mjs';

const { signIn } = await openOffice('--demo');
const [first, second] = [await signIn('admin@demo.example'), await signIn('admin@demo.example')];
const openInBoth = (url) => Promise.all([first.goto(url), second.goto(url)]);
const getTask = async (id) => (await callTool(first, 'get_task', { task_id: id })).task;

/** Runs `action` on the stale page, and waits for the reload that reports the conflict. */
async function expectConflict(action) {
  await Promise.all([second.waitForEvent('load'), action()]);
  await sees(second, 'This changed while you had it open.', 'body');
}

test("a second reviewer's R does not undo a filing", async () => {
  await openInBoth(`documents/${await putDocument(first, createInvoice('S-1', 'Unknown Buyer One'))}`);
  await submit(first, 'File', { client: '1' });
  await expectConflict(() => second.keyboard.press('r'));
  await sees(second, 'Filed', 'main header');
});

test("Back and Save keep a colleague's edit", async () => {
  await second.goto('tasks/1');
  await getField(second, 'priority').selectOption('low');
  await getField(second, 'description').fill('Typed before leaving');
  await follow(second, 'Inbox');
  await first.goto('tasks/1');
  await submit(first, 'Save', { title: 'Their title', status: 'done', description: 'Their description' });
  await second.goBack();
  await fill(second, 'Save');
  await second.waitForLoadState('networkidle');
  assert.equal((await getTask(1)).description, 'Their description');
  await button(second, 'Use theirs').click();
  await submit(second, 'Save');
  const { title, status, description, priority } = await getTask(1);
  assert.deepEqual([title, status, description, priority], ['Their title', 'done', 'Their description', 'low']);
});

test('a conflict keeps the edits, and a field that both changed needs a choice', async () => {
  await openInBoth('tasks/3');
  await submit(first, 'Save', { title: 'Their title', description: 'Their description', due_date: '2031-01-01' });
  await expectConflict(() => fill(second, 'Save', { title: 'My title', description: 'My description' }));
  assert.equal(await getField(second, 'title').inputValue(), 'My title');
  await second.reload();
  const findConflict = (text) => second.locator('.conflict', { hasText: text });
  await button(findConflict('Their title'), 'Use theirs').click();
  await fill(second, 'Save');
  await fill(second, 'Archive');
  assert.deepEqual([(await getTask(3)).description, (await getTask(3)).archived], ['Their description', false]);
  await button(findConflict('Their description'), 'Keep mine').click();
  await submit(second, 'Save');
  const { title, description, due_date } = await getTask(3);
  assert.deepEqual([title, description, due_date], ['Their title', 'My description', '2031-01-01']);
});

test("a stale Save does not restore a person's role", async () => {
  await first.goto('people');
  await follow(first, 'Priya Pell');
  await second.goto(first.url());
  await submit(first, 'Save', { role: 'assistant' });
  await expectConflict(() => fill(second, 'Save', { name: 'Priya Rao' }));
  await submit(second, 'Save');
  await sees(second, 'Priya Rao', 'h1');
  assert.equal(await getField(second, 'role').inputValue(), 'assistant');
});

test("a stale Save does not undo a client's bank account", async () => {
  await openInBoth('clients/2');
  await create(first, 'Edit', 'Save', { accounts: 'GB82WEST12345698765432' });
  await button(second, 'Edit').click();
  await expectConflict(() => fill(second, 'Save', { address: '1 New Road' }));
  assert.equal(await dialog(second).count(), 1);
  await submit(second, 'Save');
  for (const text of ['GB82WEST12345698765432', '1 New Road']) await sees(second, text);
});

test('a stale Waive does not undo Mark received', async () => {
  await callTool(first, 'add_crm_note', { client: 3, kind: 'open_item', body: 'Signed lease' });
  await openInBoth('clients/3');
  await submit(first, 'Mark received');
  await expectConflict(() => fill(second, 'Waive'));
  assert.equal(await second.locator('.badge.waived').count(), 0);
});
