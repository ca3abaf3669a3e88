// The binary in $BINARY, run with exactly the environment that it is given.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { freePort, newFolder, run, start } from './backing.mjs';

assert.ok(process.env.BINARY, 'Set BINARY to the path of chancery.');
export const BINARY = resolve(process.env.BINARY);
export const ROOT = join(import.meta.dirname, '../../..');
export const SERVICES = ['gateway', 'directory', 'audit', 'cases', 'tasks', 'query', 'weather', 'workspace', 'intake'];

const dockerfile = readFileSync(join(ROOT, 'Dockerfile'), 'utf8').replaceAll('\\\n', '');
export const IMAGE = {
  entrypoint: JSON.parse(dockerfile.match(/^ENTRYPOINT (.*)/m)[1]),
  environment: Object.fromEntries(dockerfile.match(/^ENV (.*)/m)[1].split(/ +/).map((pair) => pair.split('='))),
  ownedFolders: dockerfile.match(/install -d -o chancery -g chancery (.*)/)[1].split(/ +/),
};

export const INVOICE = 'Paper Mill Inc\n5 Mill Road\n\nINVOICE\nInvoice No: 4711\nDate: March 3, 2026\n\nBill to: Harbor Bakery\n\nParchment\nTotal $100.00\n';

/** Each call has a data folder of its own. */
export function withSettings(settings) {
  const env = () => ({
    PATH: process.env.PATH,
    CHANCERY_DATA: newFolder(),
    CHANCERY_INTERNAL_KEY: 'the key by which these processes know each other',
    CHANCERY_SEARCH__EMBEDDINGS: 'none',
    ...settings,
  });
  const cli = (...args) => run(BINARY, args, { env: env() });
  return {
    cli,
    call: async (tool, args = {}) => JSON.parse(await cli('call', tool, JSON.stringify(args))),
    async serve(...names) {
      const [http, grpc, variables] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`, env()];
      const server = start(BINARY, ['serve', ...names, '--listen', http, '--grpc-listen', grpc], { env: variables });
      await server.until(() => cli('ready', `http://${http}`));
      return Object.assign(server, { http, grpc, data: variables.CHANCERY_DATA });
    },
  };
}
