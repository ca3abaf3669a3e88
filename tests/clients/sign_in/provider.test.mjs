// A real OpenID provider: as the way to sign in, and as the issuer of tokens.
import assert from 'node:assert/strict';
import { generateKeyPairSync, sign } from 'node:crypto';
import { createServer } from 'node:http';
import { test } from 'node:test';
import Provider from 'oidc-provider';
import { register } from './app.mjs';
import { ASSISTANT, Browser, listen, serve } from './firm.mjs';

const newKey = () => generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey;
const [key, server, audience] = [newKey(), createServer(), 'https://desk.example/mcp'];
const issuer = `http://127.0.0.1:${await listen(server)}`;
// It has characters that Basic authentication must escape.
const client_secret = 'a+b/c:d% e';
const [firm, outsourced] = await Promise.all([
  serve(`[sign_in.oidc]\nissuer = "${issuer}"\nclient_id = "chancery"\nclient_secret = "${client_secret}"`),
  serve(`[sign_in.outside_tokens]\nissuer = "${issuer}"\naudience = "${audience}"`),
]);
/** Claims by subject. Any other subject is its own e-mail address. */
const accounts = new Map();
const provider = new Provider(issuer, {
  clients: [{ client_id: 'chancery', client_secret, redirect_uris: [`${firm.http}/sign-in/oidc/callback`] }],
  jwks: { keys: [{ ...key.export({ format: 'jwk' }), kid: 'one' }] },
  claims: { email: ['email', 'email_verified'] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: sub, email_verified: sub !== 'partner@demo.example', ...accounts.get(sub) }) }),
});
server.on('request', provider.callback());

/** The provider's development pages take any password, and then ask for consent. */
async function signIn(browser, login, start = `${firm.http}/sign-in`) {
  const link = (await browser.open(start)).text.match(/href="(\/sign-in\/oidc[^"]*)"/)[1];
  return browser.submit(await browser.submit(await browser.open(firm.http + link), { login, password: 'any' }));
}

test('an app is connected by way of the provider', async () => {
  accounts.set(ASSISTANT, { email: 'Assistant@Demo.example' });
  const [app, browser] = [await register(firm), new Browser()];
  const consent = await signIn(browser, ASSISTANT, app.address());
  const back = (await browser.submit(consent, { decision: 'allow' })).next;
  const { access_token } = await app.exchange(back.searchParams.get('code'));
  assert.equal((await firm.call(access_token)).result.structuredContent.email, ASSISTANT);
});

for (const [who, email, why] of [
  ['someone who is not in the directory', 'stranger@demo.example', /no account here/],
  ['a service account', 'billing@demo.example', /no account here/],
  ['the local owner', 'owner@localhost', /no account here/],
  ['an address that is not verified', 'partner@demo.example', /no verified address/],
]) {
  test(`the provider cannot sign in ${who}`, async () => {
    const browser = new Browser();
    assert.match((await signIn(browser, email)).text, why);
    assert.ok(!(await browser.isSignedIn(firm)));
  });
}

test("the provider's answer counts only in the browser that asked", async () => {
  const [browser, other] = [new Browser(), new Browser()];
  await signIn(browser, ASSISTANT);
  const answer = (await browser.send((await browser.send(`${firm.http}/sign-in/oidc`)).next)).next;
  await other.send(`${firm.http}/sign-in/oidc`);
  assert.equal((await other.send(answer)).status, 401);
  assert.equal((await browser.send(answer)).status, 303);
});

/** The address of the user as whom `subject` signs in with `email`, or the refusal's page. */
async function signInWithAddress(subject, email) {
  accounts.set(subject, { email });
  const browser = new Browser();
  const page = await signIn(browser, subject);
  if (!(await browser.isSignedIn(firm))) return page.text;
  return JSON.parse(await firm.cli('token', 'list', '--json')).at(-1).email;
}

test('the first sign-in binds the subject, after which the address no longer decides', async () => {
  const [ann, bob] = ['ann@firm.example', 'bob@firm.example'];
  for (const email of [ann, bob]) await firm.cli('user', 'add', email, '--role', 'assistant');
  assert.equal(await signInWithAddress('subject-1', ann), ann);
  assert.match(await signInWithAddress('subject-2', ann), /linked to a different account/);
  assert.equal(await signInWithAddress('subject-1', bob), ann);

  await firm.cli('user', 'unlink', ann);
  assert.equal(await signInWithAddress('subject-2', ann), ann);
  await firm.cli('user', 'deactivate', ann);
  assert.match(await signInWithAddress('subject-2', bob), /no account here/);
});

test('correcting an address unlinks the account that signed in with the wrong one', async () => {
  await firm.cli('user', 'add', 'tom@frim.example', '--role', 'assistant');
  assert.equal(await signInWithAddress('stranger', 'tom@frim.example'), 'tom@frim.example');
  await firm.cli('user', 'update', 'tom@frim.example', '--new-email', 'tom@firm.example');
  assert.match(await signInWithAddress('stranger', 'tom@frim.example'), /no account here/);
  assert.equal(await signInWithAddress('tom', 'tom@firm.example'), 'tom@firm.example');
});

const now = Math.floor(Date.now() / 1000);

/** Signed here with the provider's key, since it would not issue the bad ones. */
function token(changes, signer = key, alg = 'RS256') {
  const parts = [{ alg, kid: 'one' }, { iss: issuer, aud: audience, exp: now + 600, email: ASSISTANT, ...changes }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return `${signed}.${signer ? sign('sha256', Buffer.from(signed), signer).toString('base64url') : ''}`;
}

test('an outside issuer stands in for the built-in one', async () => {
  const metadata = await fetch(`${outsourced.http}/.well-known/oauth-protected-resource/mcp`);
  assert.deepEqual((await metadata.json()).authorization_servers, [issuer]);
  assert.equal((await register(outsourced)).status, 404);
  for (const email of [ASSISTANT, 'Assistant@Demo.example']) {
    assert.equal((await outsourced.call(token({ email }))).result?.structuredContent.email, ASSISTANT, email);
  }
  assert.equal((await firm.call(token())).status, 401);
});

const getCallerEmail = async (claims) => (await outsourced.call(token(claims))).result?.structuredContent.email;

test("an outside token's subject is bound too, until it is unlinked", async () => {
  const email = 'partner@demo.example';
  assert.equal(await getCallerEmail({ sub: 'first', email }), email);
  for (const sub of ['second', undefined]) assert.equal(await getCallerEmail({ sub, email }), undefined);
  await outsourced.cli('user', 'unlink', email);
  assert.equal(await getCallerEmail({ sub: 'second', email }), email);
  assert.equal(await getCallerEmail({ sub: 'first', email }), undefined);
});

test("an Entra token is matched by its member's sign-in name, and not by an unverified email", async () => {
  const [email, entra] = ['eve@firm.example', { tid: 'tenant', oid: 'object' }];
  await outsourced.cli('user', 'add', email, '--role', 'assistant');
  assert.equal(await getCallerEmail({ ...entra, sub: 'member', email, preferred_username: 'other@firm.example' }), undefined);
  assert.equal(await getCallerEmail({ ...entra, sub: 'guest', email, preferred_username: email, idp: 'live.com' }), undefined);
  assert.equal(await getCallerEmail({ ...entra, sub: 'eve', email: undefined, preferred_username: email }), email);
});

for (const [fault, bad] of Object.entries({
  'the wrong audience': token({ aud: 'https://elsewhere.example/mcp' }),
  'no audience': token({ aud: undefined }),
  'the wrong issuer': token({ iss: `${issuer}/other` }),
  'a past expiry': token({ exp: now - 60 }),
  'no expiry': token({ exp: undefined }),
  'an unknown person': token({ email: 'stranger@demo.example' }),
  'the local owner': token({ email: 'owner@localhost' }),
  'an address that is not verified': token({ email_verified: false }),
  'another key': token({}, newKey()),
  'no signature': token({}, null, 'none'),
})) {
  test(`an outside token with ${fault} is refused`, async () => assert.equal((await outsourced.call(bad)).status, 401));
}
