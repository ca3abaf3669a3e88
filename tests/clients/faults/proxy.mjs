// A TCP proxy on loopback whose connections can be made to go silent.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** Returns `url` with the proxy's port. */
export async function startProxy(url) {
  const address = new URL(url);
  const [targetPort, connections] = [Number(address.port), new Map()];
  const server = createServer({ noDelay: true }, (client) => {
    const target = connect({ port: targetPort, host: '127.0.0.1', noDelay: true });
    connections.set(client, target);
    for (const socket of [client, target]) {
      socket.unref().on('error', () => {});
      socket.on('close', () => connections.delete(client) && [client, target].forEach((end) => end.destroySoon()));
    }
    client.pipe(target).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  address.port = server.address().port;
  return {
    url: address.href,
    /** As after a failover: the server forgets the open connections, and their clients are not told. */
    silenceConnections() {
      for (const [client, target] of connections) {
        client.unpipe(target).resume();
        target.unpipe(client).destroy();
      }
      connections.clear();
    },
  };
}
