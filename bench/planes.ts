import { type ApiServer, startApiServer } from "../test/support/cluster/api-server.ts";
import { type Binaries, findBinaries } from "../test/support/cluster/binaries.ts";
import { type ControlPlane, startControlPlane } from "../test/support/cluster/control-plane.ts";

export async function binariesOrThrow(): Promise<Binaries> {
  const search = await findBinaries();
  if ("missing" in search) throw new Error(search.missing);
  return search.binaries;
}

/** Runs `use` with two real control planes. */
export async function withTwoPlanes<T>(use: (planes: ControlPlane[]) => Promise<T>, volumeLimits = false): Promise<T> {
  const binaries = await binariesOrThrow();
  const servers: ApiServer[] = [];
  const planes: ControlPlane[] = [];
  try {
    while (planes.length < 2) {
      servers.push(await startApiServer(binaries, volumeLimits));
      planes.push(await startControlPlane(binaries, servers.at(-1)));
    }
    return await use(planes);
  } finally {
    await Promise.all(planes.map((plane) => plane.stop()));
    await Promise.all(servers.map((server) => server.stop()));
  }
}

export const serviceOf = (plane: ControlPlane, name: string) =>
  plane.services.findLast((service) => service.name === name);

/** Calls `visit` for each number below `count`, 16 at a time. */
export async function times(count: number, visit: (number: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const worker = async () => {
    while (next < count) await visit(next++);
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}
