// The forms of nats_url, against real servers.
import assert from 'node:assert/strict';
import { generateKeyPairSync, sign } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { freePort, nats, newFolder } from './backing.mjs';
import { withSettings } from './chancery.mjs';

async function startNats(config) {
  const [directory, monitorPort] = [newFolder(), await freePort()];
  writeFileSync(join(directory, 'nats.conf'), `jetstream { store_dir: "${directory}" }\nhttp: "127.0.0.1:${monitorPort}"\n${config}`);
  const server = await nats({ args: ['--config', join(directory, 'nats.conf')] });
  async function getStream() {
    const report = await (await fetch(`http://127.0.0.1:${monitorPort}/jsz?accounts=1&streams=1&config=1`)).json();
    return report.account_details.flatMap((account) => account.stream_detail ?? [])[0];
  }
  return Object.assign(server, { host: new URL(server.url).host, getStream });
}

/** Asserts that an event passes through the stream on `bus`, and returns the stream's configuration. */
async function deliverEvent(url, bus) {
  const chancery = withSettings({ CHANCERY_NATS_URL: url, CHANCERY_DATA: newFolder() });
  const before = (await bus.getStream().catch(() => {}))?.state.last_seq ?? 0;
  const server = await chancery.serve();
  try {
    await chancery.call('create_task', { title: 'Sort the receipts' });
    return await server.until(async () => {
      const { config, state } = await bus.getStream();
      assert.ok(state.last_seq > before && state.consumer_count === 1 && state.messages === 0);
      return config;
    }, 30);
  } finally {
    await server.stop();
  }
}

test('a password may hold = and @, and a server in the list may be down', async () => {
  const password = 'a=b@c,d';
  const bus = await startNats(`authorization { user: chancery, password: "${password}" }`);
  assert.equal((await deliverEvent(`nats://chancery:${password}@${bus.host}`, bus)).max_bytes, 256 << 20);
  const url = `nats://chancery:${encodeURIComponent(password)}@127.0.0.1:${await freePort()},${bus.host}?max_bytes=2000000`;
  assert.equal((await deliverEvent(url, bus)).max_bytes, 2_000_000);
  for (const parameter of ['replicas=9', 'max_byte=1']) {
    await assert.rejects(withSettings({ CHANCERY_NATS_URL: `${bus.url}?${parameter}` }).call('whoami'), /nats_url (must be|takes only)/);
  }
});

test('the stream is replicated over a cluster', async () => {
  const ports = [await freePort(), await freePort(), await freePort()];
  const routes = JSON.stringify(ports.map((port) => `nats://127.0.0.1:${port}`));
  const cluster = [];
  for (const port of ports) cluster.push(await startNats(`server_name: n${port}\ncluster { name: test, listen: "127.0.0.1:${port}", routes: ${routes} }`));
  assert.equal((await deliverEvent(`${cluster.map((server) => server.url)}?replicas=3`, cluster[0])).num_replicas, 3);
  await Promise.all(cluster.map((server) => server.stop('SIGKILL')));
});

/** Base32 of the bytes and their CRC-16/XMODEM. */
function encodeNkey(...bytes) {
  let crc = 0;
  for (const byte of bytes) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  const bits = [...bytes, crc & 0xff, crc >> 8].map((byte) => byte.toString(2).padStart(8, '0')).join('');
  return bits.replaceAll(/.{1,5}/g, (group) => 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567'[Number.parseInt(group.padEnd(5, '0'), 2)]);
}

/** `letter` starts the public key: O for an operator, A for an account, U for a user. */
function createNkey(letter) {
  const [prefix, { privateKey }] = [(letter.codePointAt(0) - 65) << 3, generateKeyPairSync('ed25519')];
  const { d, x } = privateKey.export({ format: 'jwk' });
  const seed = encodeNkey((18 << 3) | (prefix >> 5), (prefix & 31) << 3, ...Buffer.from(d, 'base64url'));
  return { privateKey, seed, id: encodeNkey(prefix, ...Buffer.from(x, 'base64url')) };
}

function issueJwt(issuer, subject, claims) {
  const payload = { jti: subject.id, iat: 1, iss: issuer.id, sub: subject.id, name: claims.type, nats: { version: 2, ...claims } };
  const text = [{ typ: 'JWT', alg: 'ed25519-nkey' }, payload].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return `${text}.${sign(null, Buffer.from(text), issuer.privateKey).toString('base64url')}`;
}

test('a credentials file signs in to an account that requires max_bytes', async () => {
  const [operator, system, account, user] = [...'OAAU'].map(createNkey);
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const limits = { ...unlimited, conn: -1, mem_storage: 0, disk_storage: 1 << 30, streams: -1, consumer: -1, max_bytes_required: true };
  const bus = await startNats(`
    operator: "${issueJwt(operator, operator, { type: 'operator' })}"
    system_account: ${system.id}
    resolver: MEMORY
    resolver_preload: {
      ${system.id}: "${issueJwt(operator, system, { type: 'account' })}"
      ${account.id}: "${issueJwt(operator, account, { type: 'account', limits })}"
    }`);
  const path = join(newFolder(), 'chancery.creds');
  const formatBlock = (label, text) => `-----BEGIN ${label}-----\n${text}\n------END ${label}------\n\n`;
  writeFileSync(path, formatBlock('NATS USER JWT', issueJwt(account, user, { type: 'user', ...unlimited })) + formatBlock('USER NKEY SEED', user.seed));
  await deliverEvent(`${bus.url}?credentials_file=${path}`, bus);
});
