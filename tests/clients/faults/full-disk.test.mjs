// One process on SQLite, whose data folder is a small tmpfs in a namespace of its own.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { newFolder, start } from '../deployment/backing.mjs';
import { eventually, hire, lines, server } from './firm.mjs';

const disk = newFolder();
const holder = start('unshare', ['-rm', 'sh', '-c', 'mount -t tmpfs -o size=64m tmpfs "$0" && echo mounted && exec sleep 900', disk]);
await holder.until(() => assert.match(holder.log, /mounted/));
const ballast = `/proc/${holder.child.pid}/root${disk}/ballast`;
const fill = () => assert.throws(() => writeFileSync(ballast, Buffer.alloc(64 << 20), { flag: 'a' }), { code: 'ENOSPC' });

const host = await server({ data: `${disk}/data`, wrapper: ['nsenter', '--target', holder.child.pid, '--user', '--mount', '--preserve-credentials'] });
await host.start();
const token = await hire(host, 'partner');
const call = (tool, args) => host.call(token, tool, args);
await host.cli('client', 'add', 'Harbor Bakery');
const link = await call('create_upload_link', { client: 'Harbor Bakery' });

const kept = { create_task: [], upload_document: [], write_file: [] };
const writes = {
  create_task: (text) => call('create_task', { title: 'Sort the receipts', description: text }),
  upload_document: (text) => host.upload(link.url, 'letter.txt', text),
  write_file: (text) => call('write_file', { filename: 'notes.md', content: text }),
};
async function write(action) {
  const text = randomBytes(4000).toString('hex').replaceAll('0', ' ').trim();
  kept[action].push({ text, ...(await writes[action](text)) });
}
async function writeEach() {
  for (const action of Object.keys(writes)) await eventually(() => write(action), 30);
}

async function nothingIsLost() {
  assert.equal((await call('list_tasks')).total, kept.create_task.length);
  for (const { task, text } of kept.create_task) assert.equal((await call('get_task', { task_id: task.id })).task.description, text);
  assert.equal((await call('read_file', { filename: 'notes.md' })).content, kept.write_file.at(-1).text);
  await eventually(async () => {
    const { documents } = await call('list_documents');
    assert.deepEqual((await Promise.all(documents.map((it) => host.download(it.link)))).toSorted(), kept.upload_document.map((it) => it.text).toSorted());
    const events = lines(await host.cli('audit', 'export')).filter((it) => it.outcome === 'ok');
    for (const [action, made] of Object.entries(kept)) assert.equal(events.filter((it) => it.action === action).length, made.length, action);
  }, 60, 1000);
  assert.match(await host.cli('audit', 'verify'), /^OK/);
}

test('there is room at first', writeEach);

for (const action of Object.keys(writes)) {
  test(`${action} says that the disk is full`, async (t) => {
    fill();
    // A store may have room left in its own files.
    async function untilRefused() {
      for (let count = 0; count < 500; count++) await write(action);
    }
    await assert.rejects(untilRefused, (error) => {
      t.diagnostic(error.message);
      return /disk is full|no space|out of space/i.test(error.message);
    });
  });
}

const checkReady = () => host.cli('ready', new URL(link.url).origin);

async function backUpToAnotherDisk() {
  const path = join(newFolder(), 'backup.zip');
  await host.cli('backup', path);
  const restored = await server();
  await restored.cli('restore', path);
  assert.equal(JSON.parse(await restored.cli('--user', 'partner@firm.example', 'call', 'list_tasks')).total, kept.create_task.length);
}

test('it is not ready, and a backup to another disk works', async () => {
  fill();
  await assert.rejects(checkReady, /disk is full/);
  await backUpToAnotherDisk();
});

test('with room it works again, and nothing acknowledged is lost', async () => {
  rmSync(ballast);
  await checkReady();
  await nothingIsLost();
  await writeEach();
  await nothingIsLost();
});

test('a crash on a full disk does no damage', async () => {
  fill();
  await Promise.allSettled(Object.keys(writes).map(write));
  await host.stop('SIGKILL');
  await backUpToAnotherDisk();
  rmSync(ballast);
  await host.start();
  await nothingIsLost();
});

test('a backup works on a disk that filled up while the server was stopped', async () => {
  await host.stop();
  fill();
  await backUpToAnotherDisk();
});
