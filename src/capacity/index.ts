/** The package's exports: instance types, address formulas, requirement matching and the ledger's arithmetic. All pure. */
export { companionFootprint } from "./companions.ts";
export { BUILT_IN_DRIVERS, type Driver } from "./drivers.ts";
export { type Dimension, type Footprint, fits, onePod, plus, shortfalls } from "./footprint.ts";
export { expectedAllocatable } from "./instances/allocatable.ts";
export { type Catalog, catalogOf, type InstanceFigures, type InstanceType } from "./instances/catalog.ts";
export { labelsOf, type Provider } from "./instances/labels.ts";
export { type AmiFamily, type Launch, launchableTypes } from "./instances/launchable.ts";
export type { Requirement } from "./instances/requirements.ts";
export { type Mount, type Service, type Tally, type Tenant, tally, unshared, withCompanions } from "./ledger.ts";
export {
  addressCount,
  type Cni,
  limitArithmetic,
  type Network,
  podLimit,
  VPC_CNI_DEFAULTS,
} from "./max-pods/addresses.ts";
export { defaultMaxPods } from "./max-pods/kubelet.ts";
export { parseMillicores, parseUnits } from "./quantity.ts";
export { effectiveRequests, type PodResources, type Requests } from "./requests.ts";
