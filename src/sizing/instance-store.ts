import { derivedFacts } from "../cluster/facts.ts";
import { classOf } from "../cluster/pools/pools.ts";
import { CARVERS, INSTANCE_STORE_DRIVER, type Store } from "../cluster/storage/classes.ts";
import { catalogOf, type InstanceType } from "../ec2/catalog.ts";
import type { Moment } from "../ledger/reservations.ts";
import { storageOf, sumOf, supplyFor } from "../ledger/storage.ts";
import { newNodes, type PoolNodes } from "./new-nodes.ts";

/** The most bytes of a class that a node to come can have. */
export interface Ceiling {
  /** Infinity where nothing says. */
  of(type: InstanceType, source: PoolNodes): number;
  /** `presumed` rests on the driver's habits alone, and no node has shown it yet. */
  readonly basis: "declared" | "sure" | "presumed" | "unknown";
}

/** AWS rounds the sizes that it lists. */
const ROUNDING = 1.01;

const NODES_ASKED_OF_A_TYPE = 3;

const UNKNOWN: Ceiling = { of: () => Number.POSITIVE_INFINITY, basis: "unknown" };

function instanceStore(type: InstanceType | undefined): number {
  return (type?.localNvmeGB ?? 0) * 1e9 * ROUNDING;
}

/** For some nodes that have the class, whether their instance store could hold it all. Thin pools and EBS make it more. */
function evidenceFor(store: Store, moment: Moment): boolean[] {
  const { view, config } = moment;
  const answers: boolean[] = [];
  for (const name of view.values("nodesByInstanceType")) {
    let asked = 0;
    for (const node of view.find("nodesByInstanceType", name)) {
      const { disks = [], free = 0 } = supplyFor(store, storageOf(node, moment))?.whenEmpty ?? {};
      const bytes = Math.max(free, sumOf(disks));
      if (bytes > 0) answers.push(bytes <= instanceStore(catalogOf(config.instanceTypes).get(name)));
      if (++asked === NODES_ASKED_OF_A_TYPE) break;
    }
  }
  return answers;
}

export function ceilingOf(store: Store, moment: Moment): Ceiling {
  const { declared, provisioner, isStatic } = store;
  if (declared) return { of: () => declared, basis: "declared" };
  if (store.isThin) return UNKNOWN;
  if (provisioner === INSTANCE_STORE_DRIVER) return { of: instanceStore, basis: "sure" };
  const evidence = evidenceFor(store, moment);
  const isShown = evidence.length > 0;
  const isUsual = (): boolean =>
    isStatic
      ? newNodes(moment).some(({ nodes }) => nodes.some(({ type }) => type.localNvmeGB))
      : CARVERS.includes(provisioner);
  if (evidence.includes(false) || !(isShown || isUsual())) return UNKNOWN;
  return {
    of(type, { pool }) {
      const nodeClass = classOf(pool, moment);
      // An image of your own may bring volumes too.
      const hasNoOtherDisk = nodeClass && !nodeClass.hasDataVolumes && (nodeClass.hasAlias || isShown);
      return hasNoOtherDisk ? instanceStore(type) : Number.POSITIVE_INFINITY;
    },
    basis: isShown ? "sure" : "presumed",
  };
}

export const mostInstanceStore = derivedFacts((facts): InstanceType | undefined => {
  let most: InstanceType | undefined;
  for (const { nodes } of newNodes(facts))
    for (const { type } of nodes) if (instanceStore(type) > instanceStore(most)) most = type;
  return most;
});
