// Real Postgres and NATS on loopback, and the means to run other programs beside them.
// Whatever is started here ends with this process.
import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, existsSync, mkdtempSync, readdirSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

// Debian keeps these programs off the PATH.
const versions = existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : [];
process.env.PATH += versions.map((version) => `:/usr/lib/postgresql/${version}/bin`).join('') + ':/usr/sbin';

const scratch = mkdtempSync(join(tmpdir(), 'chancery-backing-'));
chmodSync(scratch, 0o755);
const programs = [];
process.on('exit', () => {
  for (const { child, signal } of programs) child.kill(signal);
  // rmSync gives up when a file goes by itself, as Postgres's do now.
  spawnSync('rm', ['-rf', scratch]);
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

export const newFolder = () => mkdtempSync(join(scratch, 'folder-'));

/** Gives what it printed. */
export async function run(file, args, { input = '', ...options } = {}) {
  const running = promisify(execFile)(file, args, { timeout: 60_000, maxBuffer: 1 << 26, ...options });
  running.child.stdin.on('error', () => {}).end(input);
  return (await running).stdout.trim();
}

/** A program in the background, with its output in `log`. `signal` is what ends it with this process. */
export function start(file, args, { signal = 'SIGKILL', ...options } = {}) {
  const child = spawn(file, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const closed = once(child, 'close');
  const program = {
    child,
    signal,
    log: '',
    /** Gives the exit code. */
    async stop(how = 'SIGTERM') {
      child.ref();
      child.kill(how);
      return (await closed)[0];
    },
    /** Tries until `check` passes, and fails with the log if the program ends or time runs out. */
    async until(check, seconds = 40) {
      for (const deadline = Date.now() + seconds * 1000; ; await sleep(100)) {
        try {
          return await check();
        } catch (cause) {
          if (child.exitCode === null && Date.now() < deadline) continue;
          throw new Error(`${file} ${args.join(' ')}\n${program.log.slice(-4000)}`, { cause });
        }
      }
    },
  };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (program.log += text)).unref();
  child.unref();
  programs.push(program);
  return program;
}

// Below the range that the system hands out by itself, so that nothing takes one before it is used.
let nextPort = 10_000 + (process.pid % 100) * 100;
export async function freePort() {
  const server = createServer().listen(nextPort++, '127.0.0.1');
  if (!(await once(server, 'listening').catch(() => false))) return freePort();
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export async function answers(port) {
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect').finally(() => socket.destroy());
}

/** `files` are written into its data folder. `again()` starts it on the same data, after a `stop`.
 * `initialize(socketDirectory)` runs before the TCP port opens, as the image's init scripts do. */
export async function postgres({ port, user = 'chancery', database = user, password = 'secret', args = [], files = {}, initialize } = {}) {
  port ??= await freePort();
  // Postgres refuses to run as root.
  const options = { cwd: newFolder(), ...(process.getuid() === 0 && { uid: 65534, gid: 65534 }) };
  const own = (path) => chownSync(path, options.uid ?? -1, options.gid ?? -1);
  function write(name, text) {
    writeFileSync(join(options.cwd, name), text, { mode: 0o600 });
    own(join(options.cwd, name));
  }
  own(options.cwd);
  write('password', password);
  await run('initdb', ['-D', 'data', '-U', user, '--pwfile=password', '--auth-local=trust', '--auth-host=scram-sha-256', '-E', 'UTF8', '--locale=C', '--no-sync'], options);
  await run('postgres', ['--single', '-F', '-D', 'data', 'postgres'], { ...options, input: `CREATE DATABASE ${database}` });
  for (const [name, text] of Object.entries(files)) write(join('data', name), text);

  if (initialize) {
    const server = start('postgres', ['-D', 'data', '-h', '', '-k', options.cwd, '-p', port], { ...options, signal: 'SIGQUIT' });
    await server.until(() => run('pg_isready', ['-h', options.cwd, '-p', port, '-U', user]));
    await initialize(options.cwd);
    await server.stop('SIGINT');
  }

  async function again() {
    // SIGQUIT, unlike SIGKILL, makes Postgres take its children along.
    const server = start('postgres', ['-D', 'data', '-h', '127.0.0.1', '-k', options.cwd, '-p', port, ...args], { ...options, signal: 'SIGQUIT' });
    await server.until(() => run('pg_isready', ['-h', '127.0.0.1', '-p', port, '-U', user]));
    return Object.assign(server, { url: `postgres://${user}:${password}@127.0.0.1:${port}/${database}`, socketDirectory: options.cwd, again });
  }
  return again();
}

/** With empty storage, unless `args` name some. */
export async function nats({ port, args = ['--jetstream', '--store_dir', newFolder()] } = {}) {
  port ??= await freePort();
  const server = start('nats-server', [...args, '--addr', '127.0.0.1', '--port', port]);
  await server.until(() => answers(port));
  return Object.assign(server, { url: `nats://127.0.0.1:${port}` });
}
