// What the built-in authorization server accepts and refuses.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:http2';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { newVerifier, REDIRECT, register } from './app.mjs';
import { ASSISTANT, Browser, newFolder, run, serve } from './firm.mjs';

const firm = await serve();
const [browser, app, other] = [await firm.enrol(ASSISTANT), await register(firm), await register(firm)];
const refused = (reply, error = 'invalid_grant') => assert.partialDeepStrictEqual(reply, { status: 400, error });
const statusOf = async (token, path) => (await firm.call(token, 'whoami', {}, path)).status;
const errorFor = async (changes) => (await browser.send(app.address(changes))).next.searchParams.get('error');

async function hasEnded(tokens) {
  assert.equal(await statusOf(tokens.access_token), 401);
  refused(await app.refresh(tokens));
}

test("the conformance suite's metadata scenario passes", async () => {
  const suite = join(import.meta.dirname, '../node_modules/.bin/conformance');
  const args = ['authorization', '--url', firm.http, '--scenario', 'authorization-server-metadata-endpoint'];
  assert.match((await run(suite, args, { cwd: newFolder() })).stdout, /Passed: ([1-9]\d*)\/\1, 0 failed/);
});

test('a 401 leads to metadata that names the address as it was entered', async () => {
  for (const path of ['/mcp', '/mcp/', '/mcp/tasks+cases/readonly']) {
    const { headers } = await firm.call('wrong', 'whoami', {}, path);
    const metadata = await fetch(headers.get('www-authenticate').match(/resource_metadata="(.*?)"/)[1]);
    assert.partialDeepStrictEqual(await metadata.json(), { resource: firm.http + path, authorization_servers: [firm.http] });
  }
});

test('declining gives the app its state and the issuer, and no code', async () => {
  const answer = Object.fromEntries((await browser.consent(app.address(), { decision: 'deny' })).searchParams);
  assert.partialDeepStrictEqual(answer, { error: 'access_denied', state: 'a b&c', iss: firm.http });
  assert.equal(answer.code, undefined);
});

test("consent needs the page's own form", async () => {
  assert.equal((await browser.send(app.address(), { decision: 'allow' })).status, 403);
});

test('a token is given, and works, only for its resource', async () => {
  const resource = 'https://elsewhere.example/mcp';
  assert.equal(await errorFor({ resource }), 'invalid_target');
  refused(await app.exchange(await app.code(browser), { resource }), 'invalid_target');
  const narrow = await app.connect(browser, { resource: `${firm.mcp}/audit` });
  assert.equal(await statusOf(narrow.access_token, '/mcp/audit'), 200);
  for (const path of ['/mcp', '/mcp/tasks', '/mcp/audit/tasks']) assert.equal(await statusOf(narrow.access_token, path), 401, path);
  refused(await app.refresh(narrow, { resource: firm.mcp }), 'invalid_target');
});

test('a reused code is refused, and revokes what it gave', async () => {
  const code = await app.code(browser);
  const tokens = await app.exchange(code);
  assert.equal(await statusOf(tokens.access_token), 200);
  refused(await app.exchange(code));
  await hasEnded(tokens);
});

test('parallel sessions may refresh with tokens several generations old', async () => {
  const sessions = [await app.connect(browser)];
  for (let count = 0; count < 3; count++) sessions.push(await app.refresh(sessions.at(-1)));
  for (const session of sessions) {
    const tokens = await app.refresh(session);
    assert.equal(tokens.status, 200, tokens.error_description);
    assert.equal(await statusOf(tokens.access_token), 200);
  }
  await app.revoke(sessions.at(-1).refresh_token);
  await hasEnded(sessions[0]);
});

test('reuse of a refresh token after the grace period revokes the grant', async () => {
  const strictFirm = await serve('[sign_in]\nrefresh_grace_seconds = 1');
  const strictApp = await register(strictFirm);
  const first = await strictApp.connect(await strictFirm.enrol(ASSISTANT));
  let latest = await strictApp.refresh(first);
  // Neither later rotations nor reuse within the grace period may extend it.
  const deadline = Date.now() + 30_000;
  while ((await strictApp.refresh(first)).status === 200) {
    assert.ok(Date.now() < deadline, 'the grace period did not end');
    latest = await strictApp.refresh(latest);
    await sleep(200);
  }
  assert.equal((await strictFirm.call(latest.access_token)).status, 401);
  refused(await strictApp.refresh(latest));
});

test("one app cannot use or revoke another's code and tokens", async () => {
  refused(await other.exchange(await app.code(browser), { code_verifier: app.verifier }));
  const tokens = await app.connect(browser);
  refused(await other.refresh(tokens));
  await other.revoke(tokens.refresh_token);
  assert.equal(await statusOf(tokens.access_token), 200);
});

test('an app that was given a secret must show it', async () => {
  const secretive = await register(firm, { token_endpoint_auth_method: 'client_secret_post' });
  const tokens = await secretive.connect(browser);
  assert.partialDeepStrictEqual(await secretive.refresh(tokens, { client_secret: undefined }), { status: 401, error: 'invalid_client' });
});

test('a changed redirect is refused, and nobody is sent there', async () => {
  for (const redirect_uri of ['https://elsewhere.example/callback', `${REDIRECT}/more`, `${REDIRECT}?more`, 'https://app.example:8443/callback']) {
    assert.partialDeepStrictEqual(await browser.send(app.address({ redirect_uri })), { status: 400, next: null });
    refused(await app.exchange(await app.code(browser), { redirect_uri }));
  }
});

test('a loopback redirect may change its port, and an app may have its own scheme', async () => {
  const cursor = 'cursor://anysphere.cursor-mcp/oauth/callback';
  const native = await register(firm, { redirect_uris: [cursor, 'http://localhost:8787/callback', 'http://127.0.0.1/callback'] });
  for (const redirect_uri of [cursor, 'http://localhost:50123/callback', 'http://127.0.0.1:50123/callback']) {
    const back = await browser.consent(native.address({ redirect_uri }));
    assert.ok(back.href.startsWith(`${redirect_uri}?`), back.href);
    assert.equal((await native.exchange(back.searchParams.get('code'), { redirect_uri })).status, 200);
  }
  assert.equal((await browser.send(native.address({ redirect_uri: 'http://localhost:8787/other' }))).status, 400);
});

test('an unsafe redirect cannot be registered', async () => {
  for (const uri of ['http://app.example/callback', 'javascript:alert(1)', `${REDIRECT}#part`]) {
    refused(await register(firm, { redirect_uris: [uri] }), 'invalid_redirect_uri');
  }
});

test('PKCE is required, with S256 and the right verifier', async () => {
  assert.equal(await errorFor({ code_challenge: app.verifier, code_challenge_method: 'plain' }), 'invalid_request');
  assert.equal(await errorFor({ code_challenge: undefined, code_challenge_method: undefined }), 'invalid_request');
  for (const code_verifier of [undefined, newVerifier()]) refused(await app.exchange(await app.code(browser), { code_verifier }));
});

/** gRPC's status for an empty request. */
async function grpcStatus(origin, token) {
  const session = connect(origin);
  const path = '/chancery.directory.v1.DirectoryService/Whoami';
  const call = session.request({ ':method': 'POST', ':path': path, 'content-type': 'application/grpc', authorization: `Bearer ${token}` });
  let status;
  for (const part of ['response', 'trailers']) call.on(part, (headers) => (status ??= headers['grpc-status']));
  await once(call.end(Buffer.alloc(5)).resume(), 'close');
  session.close();
  return Number(status);
}

test('an access token is a bearer only at /mcp, and a refresh token or a code nowhere', async () => {
  const [tokens, code, ordinary] = [await app.connect(browser), await app.code(browser), await firm.cli('token', 'create', ASSISTANT)];
  for (const origin of [`http://${firm.grpc}`, firm.http]) {
    assert.equal(await grpcStatus(origin, ordinary), 0);
    for (const token of [tokens.access_token, tokens.refresh_token, code]) assert.equal(await grpcStatus(origin, token), 16);
  }
  for (const token of [tokens.refresh_token, tokens.refresh_token.replace('chr_', 'cha_'), code]) assert.equal(await statusOf(token), 401);
  refused(await app.refresh({ refresh_token: tokens.access_token.replace('cha_', 'chr_') }));
  const page = await new Browser().send(`${firm.http}/dashboard`, undefined, { authorization: `Bearer ${tokens.access_token}` });
  assert.equal(page.next.pathname, '/sign-in');
});

test('read-only access cannot write, even after a refresh that asks for more', async () => {
  const write = async (tokens) => (await firm.call(tokens.access_token, 'create_task', { title: 'Sort the receipts' })).result;
  assert.ok((await write(await app.connect(browser))).structuredContent.task);
  // The person chose it, or the app asked for no more.
  for (const first of [await app.connect(browser, {}, { access: 'read' }), await app.connect(browser, { scope: 'read' })]) {
    const tokens = await app.refresh(first, { scope: 'read write' });
    assert.equal(tokens.scope, 'read');
    assert.equal(await statusOf(tokens.access_token), 200);
    assert.match((await write(tokens)).content[0].text, /^PERMISSION_DENIED/);
  }
});

test('revoking either token ends both', async () => {
  for (const kind of ['access_token', 'refresh_token']) {
    const tokens = await app.connect(browser);
    assert.equal((await app.revoke(tokens[kind])).status, 200);
    await hasEnded(tokens);
  }
  assert.equal((await app.revoke('unknown')).status, 200);
});

test('deactivation ends the login, the apps and an unused code within two seconds', async () => {
  const leaver = await firm.enrol('partner@demo.example');
  const [tokens, code] = [await app.connect(leaver), await app.code(leaver)];
  await firm.cli('user', 'deactivate', 'partner@demo.example');
  await sleep(2000);
  await hasEnded(tokens);
  refused(await app.exchange(code));
  assert.ok(!(await leaver.isSignedIn(firm)));
});
