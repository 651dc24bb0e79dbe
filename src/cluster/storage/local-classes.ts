import type { StorageClass, Volume } from "../../objects/storage.ts";
import { derived } from "../../store/derived.ts";
import type { ClusterView } from "../../store/view.ts";

export const VOLUMES_PER_NODE = "slotkeeper.io/volumes-per-node";

export const NO_PROVISIONER = "kubernetes.io/no-provisioner";

/** A StorageClass whose volumes are single-use disks of one node. */
export interface LocalClass {
  readonly name: string;
  readonly perNode: number;
  /** A driver creates its volumes on demand, so a free disk does not show as a volume. */
  readonly onDemand: boolean;
}

/** The annotation's value: undefined if it is absent, NaN if it is not a count. */
export function declaredPerNode({ annotations }: StorageClass): number | undefined {
  const value = annotations[VOLUMES_PER_NODE]?.trim();
  if (value === undefined) return undefined;
  return /^[1-9]\d{0,3}$/.test(value) ? Number(value) : Number.NaN;
}

/** The most volumes of the class on one node, at least 1. Undefined if one of them is not tied to a node. */
function observedPerNode(className: string, view: ClusterView): number | undefined {
  const counts = new Map<string, number>();
  let most = 1;
  for (const { topology } of view.find("volumesByClass", className)) {
    if (topology === undefined) return undefined;
    const count = (counts.get(topology) ?? 0) + 1;
    counts.set(topology, count);
    most = Math.max(most, count);
  }
  return most;
}

export const localClasses = derived((view): ReadonlyMap<string, LocalClass> => {
  const classes = new Map<string, LocalClass>();
  for (const storageClass of view.list("StorageClass")) {
    const { name, provisioner, waitsForConsumer } = storageClass;
    const onDemand = provisioner !== NO_PROVISIONER;
    const perNode =
      declaredPerNode(storageClass) || (!onDemand && waitsForConsumer ? observedPerNode(name, view) : undefined);
    if (perNode) classes.set(name, { name, perNode, onDemand });
  }
  return classes;
});

export function freeDisks({ perNode, onDemand }: LocalClass, volumes: readonly Volume[]): number {
  const taken = volumes.filter(({ claim, deleting }) => claim !== undefined || deleting).length;
  return (onDemand ? perNode : volumes.length) - taken;
}
