import { type AddressInfo, connect, createServer, type Socket } from "node:net";

export interface Balancer {
  readonly port: number;
  /** Ends the open connections, so that the next call is balanced anew. */
  cut(): void;
  close(): void;
}

/** Plays a Service: each new connection goes to the next of the loopback ports that `backends` gives. */
export async function startBalancer(backends: () => readonly number[]): Promise<Balancer> {
  const sockets = new Set<Socket>();
  let turn = 0;

  function forward(from: Socket, to: Socket): void {
    sockets.add(from);
    from.setNoDelay().pipe(to);
    from.on("error", () => to.destroy()).on("close", () => sockets.delete(from));
  }

  const server = createServer((client) => {
    const ports = backends();
    const port = ports[turn++ % ports.length];
    if (port === undefined) {
      client.destroy();
      return;
    }
    const backend = connect(port, "127.0.0.1");
    forward(client, backend);
    forward(backend, client);
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  function cut(): void {
    for (const socket of sockets) socket.destroy();
  }
  return {
    cut,
    port: (server.address() as AddressInfo).port,
    close() {
      server.close();
      cut();
    },
  };
}
