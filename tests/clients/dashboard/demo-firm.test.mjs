// What the pages keep out, and every form, with the demo firm.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { button, copied, crawl, create, dialog, file, fill, follow, link, loads, openOffice, press, sees, submit, upload } from './office.mjs';

const { origin, visitor, signIn } = await openOffice('--demo');
const [admin, assistant] = [await signIn('admin@demo.example'), await signIn('assistant@demo.example')];
const MARKUP = `"'></textarea></title><img id=planted src=x onerror=alert(1)>`;
const valueOf = (name) => admin.locator(`main [name=${name}]:not([type=hidden])`).first().inputValue();

test("an assistant's pages show nothing of a hidden client", async () => {
  const hidden = /Castellan|Northgate|Brightwell|Lindqvist|00-100001[01]|00-1000009|Highgate|Trust restructuring|Deed of retirement|deed for signature|due diligence|Quality of earnings|one-off adjustments|Signed engagement letter|order-3907|receipt-7224|statement-8266|form-2795/i;
  const searches = ['search?query=order', 'search?query=trust', 'search?query=total', 'clients/options?client=a', 'clients?include_archived=true', 'tasks?show=everything'];
  const pages = await crawl(assistant, ['/dashboard', ...searches]);
  for (const [address, html] of pages) assert.doesNotMatch(html, hidden, address);
  for (const kind of ['clients', 'documents', 'cases', 'tasks']) assert(pages.has(`/dashboard/${kind}/1`), kind);

  // Each exists for the admin. For the assistant it is the same as one that does not.
  const direct = { 'clients/#': 9, 'documents/#': 9, 'documents/#/picture?page=1': 9, 'cases/#': 5, 'tasks/#': 8, 'tasks?client=#': 9, 'owed?client=#': 9, 'projects?client=#': 9, 'projects?project_id=#': 4, 'search?query=order&client=#': 9 };
  for (const [address, id] of Object.entries(direct)) {
    const get = (page, which) => page.request.get(address.replace('#', which));
    const [shown, refused, missing] = [await get(admin, id), await get(assistant, id), await get(assistant, 9999)];
    assert.equal(shown.status(), 200, address);
    if (!address.includes('picture')) assert.match(await shown.text(), hidden, address);
    assert.equal(refused.status(), missing.status(), address);
    assert.doesNotMatch(await refused.text(), hidden, address);
  }
  for (const address of ['audit', 'audit/export', 'audit?client=9', 'audit?record_type=client&record_id=9', 'audit?actor=admin@demo.example']) {
    assert.doesNotMatch(await (await assistant.request.get(address)).text(), hidden, address);
  }
  for (const address of ['people', 'people/2', 'health', 'accuracy', 'clients/import']) assert.equal((await assistant.request.get(address)).status(), 403, address);
});

test('a PDF shows as a picture, with its fields marked', async () => {
  await admin.goto('documents/1');
  assert(await admin.locator('.sheet img').evaluate((it) => it.naturalWidth));
  await admin.getByLabel('Total', { exact: true }).focus();
  await admin.locator('rect.lit[data-field=total]').waitFor();
});

test("a client's forms work", async () => {
  await admin.goto('clients/2');
  const profile = { name: 'Harbor Builders', tax_id: '00-2000002', address: '1 New Road', add_aliases: 'HLB\nThe Builders', accounts: 'GB82WEST12345698765432', contacts: 'Jo, jo@builders.example' };
  await create(admin, 'Edit', 'Save', { ...profile, archived: true });
  await sees(admin, 'Saved.', '#notices');
  await sees(admin, 'Archived', 'h1');
  for (const [name, value] of Object.entries(profile)) assert.equal(await valueOf(name), value);
  const cleared = { tax_id: '', address: '', add_aliases: 'HLB', accounts: '', contacts: '' };
  await create(admin, 'Edit', 'Save', { ...cleared, archived: false });
  for (const [name, value] of Object.entries(cleared)) assert.equal(await valueOf(name), value, name);
  assert.equal(await admin.locator('h1').innerText(), profile.name);

  await submit(admin, 'Remove');
  await sees(admin, 'Only partners and admins see this client.');
  await submit(admin, 'Add', { email: 'assistant@demo.example' });
  await button(admin, 'Remove').waitFor();
  await create(admin, 'Ask for something', 'Add item', { body: 'Payroll summary', tax_year: '2026', due_date: '2030-01-31' });
  await sees(admin, '31 Jan 2030');
  for (const [name, status] of [['Waive', 'waived'], ['Reopen', 'open'], ['Mark received', 'received']]) {
    await submit(admin, name);
    await admin.locator(`form .badge.${status}`).waitFor();
  }
});

test("a document's forms work", async () => {
  await admin.goto('documents/2');
  await loads(admin, () => admin.getByLabel('Type').selectOption('receipt'));
  assert.equal(await admin.getByLabel('Type').inputValue(), 'receipt');
  await admin.getByLabel('Total', { exact: true }).fill('12.50');
  await press(admin, 'Enter');
  assert.equal(await admin.getByLabel('Total', { exact: true }).inputValue(), '12.50');
  await submit(admin, 'Reject');
  await sees(admin, 'Rejected');
  await submit(admin, 'Delete');
  assert.equal((await admin.goto('documents/2')).status(), 404);
});

test("a case's and a task's forms work, and a stale one is refused", async () => {
  await admin.goto('cases/3');
  const changed = { title: 'Overtime', description: 'Two\nlines', status: 'closed' };
  await submit(admin, 'Save', changed);
  for (const [name, value] of Object.entries(changed)) assert.equal(await valueOf(name), value);
  await Promise.all([admin.goto('tasks/1'), assistant.goto('tasks/1')]);
  for (const fields of [{ ...changed, status: 'done', priority: 'low', assignee: 'partner@demo.example', due_date: '2030-02-01' }, { description: '', assignee: '', due_date: '' }]) {
    await submit(admin, 'Save', fields);
    for (const [name, value] of Object.entries(fields)) assert.equal(await valueOf(name), value, name);
  }
  await fill(assistant, 'Save', { title: 'Too late' });
  await sees(assistant, 'This changed while you had it open.', '#notices');
  await submit(admin, 'Archive');
  await submit(admin, 'Restore');
  await button(admin, 'Archive').waitFor();
});

test("a person's and a token's forms work", async () => {
  await admin.goto('people');
  await follow(admin, 'Priya Pell');
  const account = { name: 'Priya Rao', role: 'admin', new_email: 'priya@demo.example' };
  await submit(admin, 'Save', account);
  for (const [name, value] of Object.entries(account)) assert.equal(await valueOf(name), value);
  await submit(admin, 'Offboard Priya Rao');
  await sees(admin, 'Offboarded');
  await submit(admin, 'Save', { reactivate: true });
  await button(admin, 'Link for a new password').click();
  await sees(await visitor(await copied(admin)), 'Welcome, Priya Rao');

  await follow(admin, 'Apps and tokens');
  await button(admin, 'New token').click();
  await dialog(admin).getByLabel('tasks').check();
  await fill(admin, 'Make token', { email: account.new_email, label: 'Reports', lifetime_seconds: 'Until revoked', read_only: true });
  await copied(admin);
  const row = admin.locator('tr', { hasText: 'Reports' });
  assert.match(await row.innerText(), /Read\s+tasks/);
  await loads(admin, () => button(row, 'Revoke').click());
  assert.equal(await row.count(), 0);
});

test('a tool is called from its form, and the live tail shows the call', async () => {
  await admin.goto('audit?action=create_task');
  await assistant.goto('tools');
  await follow(assistant, 'create_task');
  await fill(assistant, 'Call', { 'argument.title': 'Made by a form', 'argument.case_id': '1', 'argument.priority': 'high' });
  await sees(assistant, /"title": "Made by a form"/, '#result');
  await admin.locator('#events tr', { hasText: 'assistant@demo.example' }).filter({ hasText: 'Made by a form' }).waitFor();
  await fill(assistant, 'Call', { 'argument.case_id': '5' });
  await sees(assistant, 'Failed', '#result');
});

test('markup in names, notes and files stays text', async () => {
  const marked = (what) => `${what} ${MARKUP}`;
  const isText = async (where) => assert.equal(await admin.locator('#planted').count(), 0, where);
  await admin.goto('people');
  await button(admin, 'Invite someone').click();
  await fill(admin, 'Invite', { name: marked('Person'), email: 'marked@demo.example' });
  await sees(await visitor(await copied(admin)), marked('Person'));
  await admin.goto('clients/import');
  await admin.locator('.drop input').setInputFiles(file('list.csv', `name,"${marked('Column').replace('"', '""')}"\n"${marked('Row').replace('"', '""')}",1`));
  await sees(admin, marked('Row'));
  await sees(admin, marked('Column'));
  await admin.goto('clients');
  await create(admin, 'New client', 'Add client', { name: marked('Client'), address: marked('Address') });
  await follow(admin, marked('Client'));
  const client = admin.url();
  await create(admin, 'Edit', 'Save', { add_aliases: marked('Alias'), contacts: marked('Contact') });
  await create(admin, 'Ask for something', 'Add item', { body: marked('Item') });
  await submit(admin, 'Add note', { body: marked('Note') });
  for (const what of ['Address', 'Alias', 'Contact', 'Item', 'Note']) await sees(admin, marked(what));
  await button(admin, 'Message with upload link').click();
  assert((await copied(admin)).includes(marked('Item')));
  const filename = '<img id=planted src=x onerror=alert(1)>.txt';
  await upload(admin, file(filename, `INVOICE\nBill to: ${marked('Zebra')}`));
  await isText('the uploads');
  await loads(admin, () => admin.locator('#filed a', { hasText: 'planted' }).click());
  await sees(admin, marked('Zebra'), '.page-text');
  await admin.goto('projects');
  await create(admin, 'New project', 'Make project', { name: marked('Project'), client: marked('Client') });
  await follow(admin, marked('Project'));
  await create(admin, 'New case', 'Open case', { title: marked('Case'), description: MARKUP });
  await follow(admin, marked('Case'));
  await create(admin, 'New task', 'Add task', { title: marked('Task'), description: MARKUP });
  await link(admin, marked('Task')).waitFor();
  await admin.goto('search?query=zebra');
  await sees(admin, marked('Zebra'), '.excerpt');
  const asked = encodeURIComponent(MARKUP);
  const pages = await crawl(admin, ['/dashboard', client, 'search?query=zebra', `search?query=${asked}`, `tasks?search=${asked}`, 'clients/options?client=planted']);
  for (const [address, html] of pages) assert.doesNotMatch(html, /<img id=planted/, address);

  // One page of each kind, with markup where it has any, is also run in the browser.
  const ranked = [...pages].sort(([, one], [, other]) => one.includes('planted') - other.includes('planted'));
  for (const address of new Map(ranked.map(([it]) => [new URL(it, `${origin}/dashboard/`).pathname.replace(/\d+/, ''), it])).values()) {
    await admin.goto(address);
    await isText(address);
  }
  for (const name of ['health', 'accuracy', 'connect', 'checklist']) assert(pages.has(`/dashboard/${name}`), name);
});

test('an uploaded page or drawing never runs', async () => {
  const script = '<script>localStorage.ran = 1</script>';
  for (const active of [file('page.html', `<!doctype html><p>Hello</p>${script}`), file('drawing.svg', `<svg xmlns="http://www.w3.org/2000/svg">${script}</svg>`)]) {
    await admin.goto('clients/1');
    await upload(admin, active);
    await follow(admin, active.name);
    const headers = (await admin.request.get(await link(admin, 'Original').getAttribute('href'))).headers();
    assert.match(headers['content-disposition'], /^attachment/);
    assert.equal(headers['x-content-type-options'], 'nosniff');
    const [download] = await Promise.all([admin.waitForEvent('download'), link(admin, 'Original').click()]);
    assert.equal(download.suggestedFilename(), active.name);
    assert.equal(await admin.evaluate(() => localStorage.ran), undefined);
  }
});

test('a form without its secret, or from another origin, is refused', async (t) => {
  await Promise.all([admin.goto('clients/1'), assistant.goto('clients/1')]);
  const [csrf, anothers] = await Promise.all([admin, assistant].map((page) => page.locator('body').getAttribute('data-csrf')));
  const note = { client: '1', body: 'Forged' };
  const post = async (address, form, headers) => (await admin.request.post(address, { form, headers, maxRedirects: 0 })).status();
  for (const address of ['do/add_crm_note', 'checklist', 'owed', 'people', 'people/first', 'tokens', 'tools', 'sign-out']) assert.equal(await post(address, note), 403, address);
  assert.equal(await post('do/add_crm_note', { ...note, csrf: anothers }), 403);
  for (const address of ['upload?filename=a.txt', 'clients/import?apply=1']) assert.equal((await admin.request.put(address, { data: 'name\nForged' })).status(), 403, address);

  // Another port of this host is sent the cookie, and this one even knows the secret.
  const fields = Object.entries({ ...note, csrf }).map(([name, value]) => `<input name="${name}" value="${value}">`);
  const page = `<!doctype html><form method="post" action="${origin}/dashboard/do/add_crm_note">${fields.join('')}<button>Send</button></form>`;
  const other = createServer((_, response) => response.setHeader('content-type', 'text/html').end(page)).listen(0, '127.0.0.1');
  t.after(() => other.close().closeAllConnections());
  await once(other, 'listening');
  const elsewhere = `http://127.0.0.1:${other.address().port}`;
  assert.equal(await post('do/add_crm_note', { ...note, csrf }, { origin: elsewhere }), 403);
  await admin.goto(elsewhere);
  await submit(admin, 'Send');
  await sees(admin, 'This form came from another site.');

  assert.equal(await post('do/add_crm_note', { ...note, csrf, body: 'Genuine' }, { origin }), 303);
  await admin.goto('clients/1');
  await sees(admin, 'Genuine');
  assert.doesNotMatch(await admin.content(), /Forged/);
});

test('no cell of the exported log is a formula', async () => {
  const names = ['=SUM(A1) Ltd', '+Plus Ltd', '-Minus Ltd', '@Home Ltd'];
  await admin.goto('clients');
  for (const name of names) await create(admin, 'New client', 'Add client', { name });
  await admin.goto('audit');
  await sees(admin, names.at(-1), '#events');
  const [download] = await Promise.all([admin.waitForEvent('download'), link(admin, 'Export CSV').click()]);
  const cells = (await text(await download.createReadStream())).match(/"(?:[^"]|"")*"|[^,\r\n]+/g).map((it) => it.replace(/^"|"$/g, ''));
  for (const name of names) assert(cells.includes(`'${name}`), name);
  assert.deepEqual(cells.filter((it) => /^\s*[=+\-@]/.test(it)), []);
});
