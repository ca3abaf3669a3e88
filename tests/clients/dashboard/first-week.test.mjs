// An office's first week, from an empty folder. Each step builds on those before it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { button, copied, create, dialog, file, fill, follow, link, loads, openOffice, press, sees, submit, upload } from './office.mjs';

const { origin, visitor, signIn } = await openOffice();
const password = 'lantern gravel orchid mittens';
const [SAM, KIM] = ['sam@firm.example', 'kim@firm.example'];
const [BAKERY, DENTIST] = ['Harbor Lane Bakery LLC', 'Juniper Dental Group'];
const invoice = (number, to) =>
  file(`invoice-${number}.txt`, `Supplier ${number} Inc\n5 Mill Road\n\nINVOICE\nInvoice No: ${number}\nDate: March 3, 2026\n\nBill to: ${to}\n\nPaper\nTotal $100.00\n`);
const addressIn = (message) => message.match(/http\S+/)[0];
let admin, sam, kim, letter;

async function openClient(page, name) {
  await page.goto(`clients?search=${encodeURIComponent(name)}`);
  await follow(page, name);
}

test('the owner becomes the first admin, and can sign in again', async () => {
  admin = await signIn();
  await submit(admin, 'Continue', { name: 'Ada Okafor', email: 'ada@firm.example' });
  await submit(admin, 'Save and sign in', { password });
  await submit(admin, 'Sign out');
  await submit(admin, 'Sign in', { email: 'ada@firm.example', password: 'not the password' });
  await admin.getByRole('alert').waitFor();
  await submit(admin, 'Sign in', { password });
  await sees(admin, 'Ada Okafor', '.me');
  await sees(admin, 'Getting started');
});

test('staff join by invitations that work once', async () => {
  await follow(admin, 'People');
  async function invite(name, email) {
    await button(admin, 'Invite someone').click();
    await fill(admin, 'Invite', { name, email });
    const invitation = await copied(admin);
    const page = await visitor(invitation);
    await submit(page, 'Save and sign in', { password });
    await sees(page, name, '.me');
    assert.equal((await fetch(invitation)).ok, false);
    return page;
  }
  sam = await invite('Sam Ashgrove', SAM);
  kim = await invite('Kim Pell', KIM);
});

test('400 clients are previewed, and then imported', async () => {
  const others = Array.from({ length: 398 }, (_, at) => `Tenant ${1000 + at} Ltd,,,blue`);
  const rows = ['Client name,EIN,Address,Colour', `${BAKERY},00-1000001,"12 Harbor Lane, Port Avery",red`, `${DENTIST},00-1000003,"7 Juniper Court, Eastmere",`, ...others];
  await follow(admin, 'Clients');
  await follow(admin, 'Import');
  await admin.locator('.drop input').setInputFiles(file('clients.csv', rows.join('\r\n')));
  await sees(admin, 'Preview: 400 to add');
  await sees(admin, 'Columns that are not used: Colour');
  await button(admin, 'Import').click();
  await sees(admin, 'Imported: 400 added');
  await follow(admin, 'See the clients');
  await link(admin, 'Next page').waitFor();
});

test('an assistant sees the clients whose team they join', async () => {
  for (const name of [BAKERY, DENTIST]) await admin.getByRole('checkbox', { name }).check();
  await submit(admin, 'Add to team', { email: SAM });
  await follow(sam, 'Clients');
  assert.deepEqual(await sam.locator('tbody a').allTextContents(), [BAKERY, DENTIST]);
  await follow(kim, 'Clients');
  await sees(kim, "You are on no client's team");
});

test('one checklist makes a message and a link for each client', async () => {
  await follow(admin, 'Send a checklist');
  await admin.getByLabel('Tick all').check();
  await fill(admin, 'Make the messages', { bodies: 'The paper invoice', doc_type: 'invoice' });
  await sees(admin, '400 messages to send', 'dialog');
  const messages = await dialog(admin).locator('textarea').allTextContents();
  assert.equal(new Set(messages.map(addressIn)).size, 400);
  letter = messages.find((it) => it.includes(BAKERY));
  assert.match(letter, /- The paper invoice/);
  await follow(sam, 'Who owes what');
  assert.deepEqual(await sam.locator('tbody a').allTextContents(), [BAKERY, DENTIST]);
});

test('a client uploads without an account, and then owes nothing', async () => {
  const client = await visitor(addressIn(letter));
  assert.deepEqual(await upload(client, invoice('A-1', BAKERY)), ['Arrived']);
  assert.deepEqual(await client.context().cookies(), []);
  for (let tries = 0; await link(sam, BAKERY).count(); tries++) {
    assert(tries < 50, 'The item is still open.');
    await sleep(100);
    await sam.reload();
  }
  await openClient(sam, BAKERY);
  await sees(sam, 'invoice-A-1.txt');
});

test('a clear document files itself, and the rest wait', async () => {
  await admin.goto('inbox');
  assert.deepEqual(await upload(admin, invoice('B-1', `${DENTIST}\n7 Juniper Court, Eastmere\nTax ID: 00-1000003`)), ['Filed']);
  await admin.locator('.drop').evaluate((zone) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(['Lunch menu: soup and bread.'], 'menu.txt'));
    zone.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
  });
  await sees(admin, 'menu.txt', '#waiting');
  for (const unclear of [invoice('B-2', 'Somebody Else Inc'), invoice('B-3', 'Harbor Lane Bakers')]) {
    assert.deepEqual(await upload(admin, unclear), ['Needs review']);
    await sees(admin, unclear.name, '#waiting');
  }
});

test('the review queue is cleared with the keyboard alone', async () => {
  await press(admin, 'j');
  await sees(admin, 'invoice-B-3.txt', 'h1');
  await press(admin, 'j');
  await press(admin, 'k');
  await admin.keyboard.press('e');
  await admin.keyboard.press('ControlOrMeta+a');
  await admin.keyboard.type('Quill and Sons');
  await press(admin, 'Enter');
  assert.equal(await admin.getByLabel('Issuer').inputValue(), 'Quill and Sons');
  await press(admin, '1');
  await sees(admin, 'invoice-B-2.txt', 'h1');
  await admin.keyboard.type(`f${BAKERY}`);
  await press(admin, 'Enter');
  await sees(admin, 'menu.txt', 'h1');
  await press(admin, 'r');
  await sees(admin, 'All clear');
});

test('a mistake is refiled', async () => {
  await openClient(admin, BAKERY);
  await sees(admin, 'invoice-B-3.txt');
  await follow(admin, 'invoice-B-2.txt');
  await submit(admin, 'File', { client: DENTIST });
  await follow(admin, DENTIST);
  await sees(admin, 'invoice-B-2.txt');
  await openClient(admin, BAKERY);
  assert.equal(await link(admin, 'invoice-B-2.txt').count(), 0);
});

test("the admin sees who read a client's file", async () => {
  await follow(sam, 'invoice-A-1.txt');
  await follow(admin, 'Who looked');
  await admin.locator('#events tr', { hasText: SAM }).filter({ hasText: 'read_document' }).filter({ hasText: BAKERY }).waitFor();
  for (const row of await admin.locator('#events tr:not([hidden])').allInnerTexts()) assert(row.includes(BAKERY) && !row.includes(KIM), row);
});

test('offboarding ends a token, a login and links within 2 s, and hands the work over', async () => {
  const original = await link(sam, 'Original').evaluate((it) => it.href);
  await follow(sam, BAKERY);
  await button(sam, 'Message with upload link').click();
  const uploadLink = addressIn(await copied(sam));
  await follow(sam, 'Tasks');
  await create(sam, 'New task', 'Add task', { title: 'Chase the bakery', assignee: SAM, client: BAKERY });
  await follow(admin, 'Apps and tokens');
  await button(admin, 'New token').click();
  await fill(admin, 'Make token', { email: SAM, label: 'Laptop' });
  const headers = { authorization: `Bearer ${await copied(admin)}`, 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
  const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
  const working = async () => ({
    token: (await fetch(`${origin}/mcp`, { method: 'POST', headers, body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params }) })).ok,
    login: (await sam.request.get('tasks', { maxRedirects: 0 })).ok(),
    original: (await fetch(original)).ok,
    upload: (await fetch(`${uploadLink}?filename=late.txt`, { method: 'PUT', body: 'A late receipt.' })).ok,
  });
  assert.deepEqual(await working(), { token: true, login: true, original: true, upload: true });

  await follow(admin, 'People');
  await follow(admin, 'Sam Ashgrove');
  await admin.locator('[name=reassign_to]').selectOption(KIM);
  await Promise.all([sleep(2000), submit(admin, 'Offboard Sam Ashgrove')]);
  assert.deepEqual(await working(), { token: false, login: false, original: false, upload: false });
  await loads(sam, () => link(sam, 'Clients').click());
  await submit(sam, 'Sign in', { email: SAM, password });
  await sam.getByRole('alert').waitFor();

  await follow(kim, 'Clients');
  assert.deepEqual(await kim.locator('tbody a').allTextContents(), [BAKERY, DENTIST]);
  await follow(kim, 'Tasks');
  await follow(kim, 'Chase the bakery');
  assert.equal(await kim.locator('[name=assignee]').inputValue(), KIM);
});
