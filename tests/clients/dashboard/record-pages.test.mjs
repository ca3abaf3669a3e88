// The pages of cases, documents, clients, people and the audit log, with the demo firm.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { test } from 'node:test';
import { button, callTool, copied, create, createInvoice, fetchText, file, fill, follow, getField, link, loads, openOffice, postForm, putDocument, sees, submit, upload, waitUntil } from './office.mjs';

const { origin, signIn } = await openOffice('--demo');
const [admin, assistant] = [await signIn('admin@demo.example'), await signIn('assistant@demo.example')];
const HIDDEN_CLIENT_ID = 9;
const getClient = async (id) => (await callTool(admin, 'get_client', { client: id })).client;

test("New case preselects the page's project, or none", async () => {
  for (let index = 0; index < 31; index++) await postForm(admin, 'create_project', { name: `Newer ${index}`, client: HIDDEN_CLIENT_ID });
  await admin.goto('projects');
  assert.equal(await getField(admin, 'project_id').inputValue(), '');
  await admin.goto('projects?project_id=1');
  await create(admin, 'New case', 'Open case', { title: 'In the oldest project' });
  const { cases } = await callTool(admin, 'list_cases', { search: 'In the oldest project' });
  assert.deepEqual(cases.map(({ project_id }) => project_id), [1]);
});

test('a case is moved to another client, and its history keeps the old description', async () => {
  const description = 'The first description,\nin two lines';
  const { case_id } = await callTool(admin, 'create_new_case', { project_id: 1, title: 'Misplaced', description });
  await admin.goto(`cases/${case_id}`);
  await submit(admin, 'Save', { description: 'Replaced' });
  await admin.locator('.change summary').click();
  assert.deepEqual(await admin.locator('.change pre').allTextContents(), [description, 'Replaced']);
  await getField(admin, 'title').fill('Typed before the move');
  await create(admin, 'Move', 'Move case', { project_id: '4' });
  await sees(admin, 'Moved');
  assert.equal(await getField(admin, 'title').inputValue(), 'Typed before the move');
  await button(admin, 'Discard').click();
  assert.equal((await assistant.request.get(`cases/${case_id}`)).status(), 404);
});

test('a case without a client lists dropped files, and marks files that never arrived', async () => {
  await postForm(admin, 'create_project', { name: 'Office' });
  const { projects } = await callTool(admin, 'list_projects', { limit: 1 });
  const { case_id } = await callTool(admin, 'create_new_case', { project_id: projects[0].id, title: 'Lease' });
  await callTool(admin, 'upload_file_metadata', { case_id, filename: 'promised.pdf', file_size: 3232 });
  await admin.goto(`cases/${case_id}`);
  await upload(admin, file('plan.txt', 'Floor plan notes.'), file('keys.txt', 'List of keys.'));
  for (const text of ['plan.txt', 'keys.txt']) await sees(admin, text, '#filed');
  assert.match(await admin.locator('.unreceived').innerText(), /^promised\.pdf\s.*\s+Not received$/);
});

test('a rejected document is listed and restored', async () => {
  await admin.goto(`documents/${await putDocument(admin, createInvoice('X-1', 'Unknown Buyer One'))}`);
  await submit(admin, 'Reject R');
  await follow(admin, 'Inbox');
  await follow(admin, 'Rejected');
  await loads(admin, () => button(admin.locator('tr', { hasText: 'invoice-X-1.txt' }), 'Restore').click());
  await follow(admin, 'Back to the inbox');
  await link(admin, 'invoice-X-1.txt').waitFor();
});

test('a learned alias is announced, listed and removed', async () => {
  await admin.goto(`documents/${await putDocument(admin, createInvoice('L-1', 'Xanthe Imports Inc'))}`);
  await submit(admin, 'File', { client: '2' });
  await sees(admin, /Xanthe Imports.* now counts as this client's name/, '#notices');
  await admin.goto('clients/2');
  await sees(admin, 'Xanthe Imports', '#learned');
  await loads(admin, () => button(admin.locator('#learned'), 'Remove').click());
  assert.equal(await admin.locator('#learned').count(), 0);
});

test('a suggested document closes its open item when a person confirms it', async () => {
  const { item } = await callTool(admin, 'add_crm_note', { client: 4, kind: 'open_item', body: 'November 2026 invoice', doc_type: 'invoice' });
  const documentId = await putDocument(admin, createInvoice('M-1', (await getClient(4)).name), { client: 4 });
  await admin.goto('owed?client=4');
  await follow(admin, 'May have arrived');
  await sees(admin, 'invoice-M-1.txt', '.suggestion');
  await submit(admin, 'That is it');
  const { items } = await callTool(admin, 'list_open_items', { client: 4, status: 'received' });
  assert.equal(items.find(({ id }) => id === item.id).document_id, documentId);
});

test("another client's document shows only its name and status", async () => {
  const { name, address, tax_id } = await getClient(HIDDEN_CLIENT_ID);
  const id = await putDocument(assistant, createInvoice('H-1', `${name}\n${address}\nTax ID: ${tax_id}`), { client: 1 });
  await assistant.goto(`documents/${id}`);
  await sees(assistant, 'invoice-H-1.txt', 'h1');
  await sees(assistant, 'You can see only its name and status');
  await waitUntil('the page view is logged', async () => (await fetchText(assistant, `audit?record_type=document&record_id=${id}`)).includes('await_document'));
  for (const url of [`documents/${id}`, 'inbox', 'audit']) assert.doesNotMatch(await fetchText(assistant, url), new RegExp(`${name}|/clients/${HIDDEN_CLIENT_ID}"`), url);
});

test('the import preview shows every change, and a stale preview is refused', async () => {
  const createList = (street) => file('clients.csv', ['name,address', ...Array.from({ length: 12 }, (_, index) => `Lodger ${index} Ltd,${index} ${street}`)].join('\n'));
  await admin.goto('clients/import');
  await admin.locator('.drop input').setInputFiles(createList('Old Road'));
  await button(admin, 'Import').click();
  await sees(admin, 'Imported: 12 added');
  await admin.locator('.drop input').setInputFiles(createList('New Road'));
  await sees(admin, 'Address: 11 Old Road → 11 New Road');
  await postForm(admin, 'update_client', { client: 'Lodger 11 Ltd', address: '5 Edited Lane' });
  await button(admin, 'Import').click();
  await button(admin, 'Preview again').click();
  await sees(admin, 'Address: 5 Edited Lane → 11 New Road');
  await button(admin, 'Import').click();
  await sees(admin, 'Imported: 0 added, 12 updated');
});

test('an open invitation is listed and revoked', async () => {
  await admin.goto('people');
  await button(admin, 'Invite someone').click();
  await fill(admin, 'Invite', { name: 'Tom Reed', email: 'tom@frim.example' });
  const url = await copied(admin);
  await sees(admin, 'tom@frim.example', '#invitations');
  assert.match(await admin.locator('tr', { hasText: 'Tom Reed' }).innerText(), /Invited/);
  assert.equal((await fetch(url)).ok, true);
  await submit(admin, 'Revoke');
  assert.equal((await fetch(url)).ok, false);
  assert.equal(await admin.locator('#invitations').count(), 0);
});

test('a token may decide reviews only if that is ticked', async () => {
  await admin.goto('tokens');
  for (const [label, allow_review] of [['Plain token', false], ['Reviewing token', true]]) {
    await button(admin, 'New token').click();
    await fill(admin, 'Make token', { email: 'partner@demo.example', label, allow_review });
    await copied(admin);
    assert.equal((await admin.locator('tr', { hasText: label }).innerText()).includes('Decides reviews'), allow_review);
  }
});

test("a download through a link is logged as the link holder's", async () => {
  const { documents } = await callTool(assistant, 'list_documents', { client: 1 });
  await (await fetch(documents[0].link)).arrayBuffer();
  await admin.goto('audit?action=download_document');
  await sees(admin, 'link holder, for assistant@demo.example', '#events');
  const [header, row] = (await fetchText(admin, 'audit/export?action=download_document')).split('\n');
  assert.match(header, /,inputs,app,client_ids,clients,is_write,repeat_count$/);
  assert.match(row, /"link holder, for assistant@demo\.example","link"/);
});

test('a call by a connected app is logged with its name', async () => {
  const [redirect_uri, code_verifier] = [`${origin}/healthz`, 'v'.repeat(43)];
  const postJson = (path, body, headers) => fetch(origin + path, { method: 'POST', body: JSON.stringify(body), headers: { 'content-type': 'application/json', ...headers } });
  const { client_id } = await (await postJson('/oauth/register', { client_name: 'Ledger Helper', redirect_uris: [redirect_uri], token_endpoint_auth_method: 'none' })).json();
  const code_challenge = createHash('sha256').update(code_verifier).digest('base64url');
  await admin.goto(`/oauth/authorize?${new URLSearchParams({ client_id, redirect_uri, response_type: 'code', code_challenge, code_challenge_method: 'S256' })}`);
  await loads(admin, () => admin.locator('button.primary').click());
  const grant = { grant_type: 'authorization_code', code: new URL(admin.url()).searchParams.get('code'), client_id, redirect_uri, code_verifier };
  const { access_token } = await (await fetch(`${origin}/oauth/token`, { method: 'POST', body: new URLSearchParams(grant) })).json();
  const headers = { authorization: `Bearer ${access_token}`, accept: 'application/json, text/event-stream' };
  assert((await postJson('/mcp', { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'whoami' } }, headers)).ok);
  await admin.goto('audit?action=whoami');
  await sees(admin, 'Ledger Helper', '#events');
  assert.match(await fetchText(admin, 'audit/export?action=whoami'), /"Ledger Helper"/);
});

test("every page that shows a client's data is listed under Who looked", async () => {
  const { name } = await getClient(1);
  const pages = {
    '/dashboard': ['task_overview'],
    clients: ['list_client_profiles'],
    'clients/1': ['get_client', 'list_client_profiles', 'list_open_items', 'list_documents', 'list_cases', 'list_tasks'],
    checklist: ['list_client_profiles'],
    owed: ['list_open_items'],
    projects: ['list_cases'],
    'cases/1': ['get_case', 'list_tasks'],
    tasks: ['list_tasks'],
    'tasks/1': ['get_task', 'task_history'],
    'documents/1': ['extract_document', 'read_document', 'match_client'],
    [`search?query=${encodeURIComponent(name)}`]: ['search_documents'],
  };
  const searchLog = async (filters) => (await callTool(admin, 'search_audit_log', { limit: 1000, ...filters })).events;
  for (const [url, actions] of Object.entries(pages)) {
    const [{ seq }] = await searchLog({ limit: 1 });
    assert.equal((await assistant.request.get(url)).status(), 200, url);
    await waitUntil(`${url} has logged ${actions}`, async () => {
      const events = await searchLog({ client: 1, actor: 'assistant@demo.example', after_seq: seq });
      return actions.every((expected) => events.some(({ action }) => action === expected));
    });
  }
  await admin.goto('audit?client=1&action=list_client_profiles');
  await sees(admin, /and \d+ more/, '#events');
});

test('offboarding shows the tasks that the successor cannot see, and hands them over', async () => {
  const { task } = await callTool(admin, 'create_task', { title: 'For a hidden client', client: HIDDEN_CLIENT_ID, assignee: 'partner@demo.example' });
  await admin.goto('people');
  await follow(admin, 'Priya Pell');
  await submit(admin, 'Offboard Priya Pell', { reassign_to: 'assistant@demo.example' });
  await sees(admin, task.title, '#handover');
  await submit(admin, 'Hand over', { reassign_to: 'admin@demo.example' });
  await sees(admin, 'No unfinished task is left with them.');
  await waitUntil('the task is reassigned', async () => (await callTool(admin, 'get_task', { task_id: task.id })).task.assignee === 'admin@demo.example');
});
