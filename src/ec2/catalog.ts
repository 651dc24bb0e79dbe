import { TABLE } from "../../data/instance-types.js";
import { oncePer } from "../plumbing/cache.ts";

/** A figure that is undefined is unknown, or does not apply. */
export interface InstanceFigures {
  /** On the default network card. */
  readonly enis: number;
  readonly ipv4PerEni: number;
  readonly hypervisor?: "nitro" | "xen" | "metal";
  /** Set on types that support a trunk ENI. */
  readonly branchEnis?: number;
  readonly arch?: "amd64" | "arm64" | "mac";
  readonly vcpus?: number;
  readonly memoryMiB?: number;
  readonly cpuManufacturer?: string;
  readonly cpuMhz?: number;
  readonly localNvmeGB?: number;
  readonly ebsMbps?: number;
  readonly networkMbps?: number;
  readonly spot?: boolean;
  readonly encryptionInTransit?: boolean;
  readonly nitroEnclaves?: boolean;
  readonly gpuName?: string;
  readonly gpuManufacturer?: string;
  readonly gpuCount?: number;
  readonly gpuMemoryMiB?: number;
  readonly acceleratorName?: string;
  readonly acceleratorManufacturer?: string;
  readonly acceleratorCount?: number;
  /** Set if there are several. Each takes as many ENIs as the default one. */
  readonly networkCards?: number;
}

export interface InstanceType extends InstanceFigures {
  readonly name: string;
}

export type Catalog = ReadonlyMap<string, InstanceType>;

function parseRow(row: string): InstanceType {
  const cells = row.split(",");
  let at = 0;
  const text = (): string | undefined => cells[at++] || undefined;
  const number = (): number | undefined => (cells[at++] ? Number(cells[at - 1]) : undefined);
  const flag = (): boolean | undefined => (cells[at++] ? cells[at - 1] === "1" : undefined);
  // In the order of the table's header. One literal gives every type the same hidden class.
  return {
    name: text() ?? "",
    enis: number() ?? 0,
    ipv4PerEni: number() ?? 0,
    hypervisor: text() as InstanceType["hypervisor"],
    branchEnis: number(),
    arch: text() as InstanceType["arch"],
    vcpus: number(),
    memoryMiB: number(),
    cpuManufacturer: text(),
    cpuMhz: number(),
    localNvmeGB: number(),
    ebsMbps: number(),
    networkMbps: number(),
    spot: flag(),
    encryptionInTransit: flag(),
    nitroEnclaves: flag(),
    gpuName: text(),
    gpuManufacturer: text(),
    gpuCount: number(),
    gpuMemoryMiB: number(),
    acceleratorName: text(),
    acceleratorManufacturer: text(),
    acceleratorCount: number(),
    networkCards: number(),
  };
}

let builtIn: Catalog | undefined;

const extended = oncePer((added: Readonly<Record<string, InstanceFigures>>): Catalog => {
  const table = catalogOf();
  const types = Object.entries(added).map(
    ([name, figures]) => [name, { ...table.get(name), ...figures, name }] as const,
  );
  return types.length > 0 ? new Map([...table, ...types]) : table;
});

/** The built-in types, with `added` on top. The same argument gives the same catalog. */
export function catalogOf(added?: Readonly<Record<string, InstanceFigures>>): Catalog {
  if (added) return extended(added);
  builtIn ??= new Map(
    TABLE.split("\n")
      .slice(1)
      .map(parseRow)
      .map((type) => [type.name, type]),
  );
  return builtIn;
}
