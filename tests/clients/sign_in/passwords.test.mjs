// Invitations, passwords, and the address that they are sent to.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ASSISTANT, Browser, PASSWORD, serve } from './firm.mjs';

const firm = await serve();
const signIn = (email, password, more, headers) => new Browser().send(`${firm.http}/sign-in`, { email, password, ...more }, headers);
await firm.enrol(ASSISTANT);

async function newcomer(name) {
  await firm.cli('user', 'add', `${name}@firm.example`, '--role', 'assistant');
  return `${name}@firm.example`;
}

test('an invitation works once, and neither a look nor a weak password uses it up', async () => {
  const email = await newcomer('invited');
  const [link, browser] = [await firm.invite(email), new Browser()];
  assert.equal((await browser.send(link)).status, 200);
  assert.equal((await browser.send(link, { password: 'short' })).status, 400);
  await browser.send(link, { password: PASSWORD });
  assert.ok(await browser.isSignedIn(firm));
  assert.equal((await new Browser().send(link, { password: 'quite another phrase' })).status, 401);
  assert.equal((await signIn(email, PASSWORD)).status, 303);
});

test('only a POST consumes a sign-in link', async () => {
  const link = firm.http + new URL(await firm.cli('dashboard', '--user', ASSISTANT)).pathname;
  const [scanner, browser] = [new Browser(), new Browser()];
  await fetch(link, { method: 'HEAD' });
  await scanner.open(link);
  assert.ok(!(await scanner.isSignedIn(firm)));
  assert.equal((await scanner.send(link, {}, { origin: 'https://elsewhere.example' })).status, 403);
  await browser.submit(await browser.open(link));
  assert.ok(await browser.isSignedIn(firm));
  for (const form of [undefined, {}]) assert.equal((await scanner.send(link, form)).status, 401);
});

test('a new password ends the earlier logins', async () => {
  const email = await newcomer('forgetful');
  const earlier = await firm.enrol(email);
  await firm.enrol(email);
  assert.ok(!(await earlier.isSignedIn(firm)));
});

test('five wrong tries make even the right password wait, and a stranger looks the same', async () => {
  const known = await newcomer('throttled');
  await firm.enrol(known);
  for (const email of [known, 'nobody@firm.example']) {
    const tries = await Promise.all(Array.from({ length: 7 }, () => signIn(email, 'not the password')));
    assert.deepEqual(tries.map((it) => it.status).toSorted(), [401, 401, 401, 401, 401, 429, 429]);
    assert.equal((await signIn(email.toUpperCase(), PASSWORD)).status, 429);
  }
  assert.equal((await signIn(ASSISTANT, PASSWORD)).status, 303);
});

test('demo accounts and the owner have no password', async () => {
  for (const email of ['admin@demo.example', 'partner@demo.example', 'billing@demo.example', 'owner@localhost']) {
    for (const password of ['', 'demo']) assert.equal((await signIn(email, password)).status, 401, email);
  }
});

test('signing in neither leads to another site nor starts on one', async () => {
  assert.equal((await signIn(ASSISTANT, PASSWORD, { next: '//elsewhere.example' })).next.href, `${firm.http}/dashboard`);
  assert.equal((await signIn(ASSISTANT, PASSWORD, {}, { origin: 'https://elsewhere.example' })).status, 403);
});

test('a public address without https refuses to start', async () => {
  await assert.rejects(serve('public_url = "http://desk.example"'), /exit code [1-9].*must start with https/s);
});

test('behind https, the issuer is the public address and the cookie is secure', async () => {
  const exposed = await serve('public_url = "https://desk.example"');
  const metadata = await fetch(`${exposed.http}/.well-known/oauth-authorization-server`);
  assert.equal((await metadata.json()).issuer, 'https://desk.example');
  const { headers } = await new Browser().send(await exposed.invite(ASSISTANT), { password: PASSWORD });
  assert.match(headers.get('set-cookie'), /^__Host-.*HttpOnly; SameSite=Lax; Secure$/);
});
