/** The package's exports: instance types, address formulas, requirement matching and the ledger's arithmetic. All pure. */

export { BUILT_IN_DRIVERS, type Driver } from "./cluster/drivers/table.ts";
export {
  addressCount,
  type Cni,
  limitArithmetic,
  type Network,
  podLimit,
  VPC_CNI_DEFAULTS,
} from "./ec2/addresses.ts";
export { type Catalog, catalogOf, type InstanceFigures, type InstanceType } from "./ec2/catalog.ts";
export { defaultMaxPods, expectedAllocatable } from "./ec2/kubelet.ts";
export { labelsOf, type Provider } from "./ec2/labels.ts";
export { type Launch, launchableTypes } from "./ec2/requirements.ts";
export { companionFootprint } from "./ledger/companions.ts";
export {
  type Footprint,
  fits,
  onePod,
  plus,
  type Resource,
  shortfalls,
} from "./ledger/resources.ts";
export {
  type Companion,
  type Mount,
  type Need,
  type Tally,
  tally,
  unshared,
  withCompanions,
} from "./ledger/tally.ts";
export type { AmiFamily, Requirement } from "./objects/karpenter.ts";
export { parseMillicores, parseUnits } from "./objects/quantity.ts";
export { effectiveRequests, type PodResources, type Requests } from "./objects/requests.ts";
