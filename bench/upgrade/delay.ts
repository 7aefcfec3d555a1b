import { connect, createServer, type Socket } from 'node:net';
import { listen } from '#sandbox';

/** A loopback proxy to `port` that adds a round trip, to the connection's handshake too. */
export async function startDelay(port: number, roundTrip: number) {
  const sockets = new Set<Socket>();
  const relay = (from: Socket, to: Socket) => {
    const later = (action: () => unknown) => setTimeout(action, roundTrip / 2);
    sockets.add(from.setNoDelay());
    from.on('data', (bytes) => later(() => to.write(bytes)));
    from.on('close', () => later(() => to.destroy()));
    from.on('error', () => {});
  };
  const server = createServer({ pauseOnConnect: true }, (client) => {
    const upstream = connect(port, '127.0.0.1');
    relay(client, upstream);
    relay(upstream, client);
    setTimeout(() => client.resume(), roundTrip);
  });
  return {
    port: await listen(server),
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
