// The official clients, by both ways of registering.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from '@modelcontextprotocol/client';
import { REDIRECT, register } from './app.mjs';
import { ASSISTANT, Browser, listen, newFolder, run, serve } from './firm.mjs';

const cwd = newFolder();
const certify = (args) => run('openssl', `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 ${args}`.split(' '), { cwd });
await certify('-subj /CN=throwaway -keyout ca.key -out ca.pem');
await certify('-subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE');

const redirect_uris = [REDIRECT, 'http://127.0.0.1/cimd/callback'];
const publisher = createServer({ key: readFileSync(join(cwd, 'key.pem')), cert: readFileSync(join(cwd, 'cert.pem')) }, ({ url }, response) => {
  if (url === '/moved.json') return response.writeHead(302, { location: '/target.json' }).end();
  const named = { '/impostor.json': '/app.json', '/target.json': '/moved.json' }[url] ?? url;
  const client_name = url === '/huge.json' ? 'x'.repeat(100_000) : 'Published app';
  response.setHeader('content-type', 'application/json').end(JSON.stringify({ client_id: site + named, client_name, redirect_uris }));
});
const site = `https://localhost:${await listen(publisher)}`;
const trust = { SSL_CERT_FILE: join(cwd, 'ca.pem') };
const firm = await serve('[sign_in]\naccess_token_seconds = 2\nprivate_app_hosts = ["localhost"]', trust);
const browser = await firm.enrol(ASSISTANT);

async function typescript(clientMetadataUrl, callsAtOnce = 1) {
  const [kept, grants] = [{}, []];
  const authProvider = {
    clientMetadataUrl,
    redirectUrl: REDIRECT,
    clientMetadata: { client_name: 'TypeScript test', redirect_uris, token_endpoint_auth_method: 'none' },
    redirectToAuthorization: (url) => void (kept.address = url),
  };
  for (const name of ['clientInformation', 'tokens', 'codeVerifier', 'discoveryState']) {
    authProvider[name] = () => kept[name];
    authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (kept[name] = value);
  }
  function noting(url, request) {
    if (String(url).endsWith('/oauth/token')) grants.push(Object.fromEntries(new URLSearchParams(request.body)));
    return fetch(url, request);
  }
  const newTransport = () => new StreamableHTTPClientTransport(new URL(firm.mcp), { authProvider, fetch: noting });
  const [client, refused] = [new Client({ name: 'test', version: '1' }), newTransport()];
  await assert.rejects(client.connect(refused), UnauthorizedError);
  await refused.finishAuth((await new Browser().consent(kept.address)).searchParams);
  await client.connect(newTransport());
  const whoami = () => client.callTool({ name: 'whoami', arguments: {} });
  await whoami();
  await sleep(2100);
  await Promise.all(Array.from({ length: callsAtOnce }, whoami));
  const me = (await whoami()).structuredContent;
  await client.close();
  return { grants, me };
}

async function python(...metadataUrl) {
  const client = run('python', [join(import.meta.dirname, 'client.py'), firm.mcp, ...metadataUrl.filter(Boolean)]);
  const address = new Promise((resolve) => createInterface(client.child.stdout).once('line', resolve));
  const visit = address.then(async (url) => fetch(await new Browser().consent(url)));
  const [{ stdout }] = await Promise.all([client, visit]);
  return JSON.parse(stdout.trim().split('\n').at(-1));
}

// Side by side, since each waits for a token to expire. A sixth sign-in at once could be throttled.
describe('from a 401, through a refresh, to a tool call', { concurrency: true }, () => {
  for (const client of [typescript, python]) {
    for (const document of [undefined, `${site}/app.json`]) {
      test(`${client.name}, by ${document ? 'metadata document' : 'dynamic registration'}`, async () => {
        const { grants, me } = await client(document);
        assert.equal(me.email, ASSISTANT);
        assert.match(grants.map((grant) => grant.grant_type).join(), /^authorization_code(,refresh_token)+$/);
        if (document) assert.equal(grants[0].client_id, document);
      });
    }
  }
  test('typescript, with several calls that find the token expired at once', () => typescript(undefined, 4));
});

test('the consent page names the host that published the app', async () => {
  const page = await browser.open((await register(firm)).address({ client_id: `${site}/app.json` }));
  assert.match(page.text, /Published app.*published by <strong>localhost/s);
});

test('a document that names another id, redirects or is huge is refused', async () => {
  const app = await register(firm);
  for (const name of ['impostor', 'moved', 'huge']) {
    assert.equal((await browser.send(app.address({ client_id: `${site}/${name}.json` }))).status, 400, name);
  }
});

test('a private host is never contacted unless the settings name it', async () => {
  const strict = await serve('', trust);
  const [app, person] = [await register(strict), await strict.enrol(ASSISTANT)];
  let connections = 0;
  publisher.on('connection', () => connections++);
  for (const origin of [site, site.replace('localhost', '127.0.0.1')]) {
    assert.equal((await person.send(app.address({ client_id: `${origin}/app.json` }))).status, 400);
  }
  assert.equal(connections, 0);
});
