import { type Host, selects, tolerates } from "../cluster/matching.ts";
import { claimsByDriver, claimsOf } from "../cluster/storage/claims.ts";
import { entryLacking, storageNeeds, wantingVolumes } from "../ledger/hidden.ts";
import { amount, footprintOf, isScheduled, RESOURCE_NAMES, RESOURCES, type Resource } from "../ledger/resources.ts";
import { keyOf, NONE } from "../objects/fields.ts";
import { ANYWHERE, asRequirements, type Expression, type Placement, type Taint, ZONE } from "../objects/labels.ts";
import { OWN_TAINTS, type VolumeCount } from "../objects/mark-keys.ts";
import type { Node } from "../objects/node.ts";
import type { Pod } from "../objects/pod.ts";
import { formatSize } from "../objects/quantity.ts";
import { oncePer } from "../plumbing/cache.ts";
import { counted, quote } from "../plumbing/text.ts";
import { once, podsOn, type Scene, takenOn } from "./cause.ts";
import { neighbourChecks } from "./neighbours.ts";
import { type Check, describeSelector, describeTaint } from "./obstacle.ts";

const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

const requirementsOf = oncePer(({ nodeSelector, terms }: Placement) => {
  const alone = (expression: Expression, isField = false) => ({
    expression,
    placement: { ...ANYWHERE, terms: [{ [isField ? "matchFields" : "matchExpressions"]: [expression] }] },
  });
  const ofTerms = terms.map(({ matchExpressions = NONE, matchFields = NONE }) => [
    ...matchFields.map((each) => alone(each, true)),
    ...matchExpressions.map((each) => alone(each)),
  ]);
  return { selector: asRequirements(nodeSelector).map((each) => alone(each)), ofTerms };
});

/** What a host lacks: of the selector, or else of the affinity term that it comes nearest to meeting. */
export function unmetBy(host: Host, placement: Placement): Expression[] {
  const { selector, ofTerms } = requirementsOf(placement);
  const unmet = (all: typeof selector): Expression[] =>
    all.flatMap((each) => (selects(each.placement, host) ? [] : each.expression));
  const [nearest = []] = ofTerms.map(unmet).sort((a, b) => a.length - b.length);
  return [...unmet(selector), ...nearest];
}

function selectorCheck({ placement }: Pod): Check {
  return (node) => {
    if (selects(placement, node)) return undefined;
    const [unmet] = unmetBy(node, placement);
    const has = unmet && node.labels[unmet.key];
    const detail = has === undefined ? undefined : `it has ${quote(has)}`;
    return {
      kind: "selector",
      what: unmet ? `no match for ${describeSelector([unmet])}` : "its node affinity, which is empty",
      detail,
      unmet,
    };
  };
}

function taintChecks({ placement }: Pod, { evidence }: Scene): Check[] {
  return [
    (node) =>
      evidence.ofNode(node).isCordoned && !tolerates(placement.tolerations, CORDON)
        ? { kind: "cordon", what: "cordoned" }
        : undefined,
    ({ taints }) => {
      const taint = taints.find((each) => !tolerates(placement.tolerations, each));
      if (taint && OWN_TAINTS.includes(taint.key))
        return { kind: "mark", what: `slotkeeper's taint ${quote(taint.key)}`, taint };
      return taint && { kind: "taint", what: `the taint ${describeTaint(taint)}`, taint };
    },
  ];
}

function portCheck(pod: Pod, scene: Scene): Check {
  const { ports } = scene.evidence.asksOf(pod);
  return (node) => {
    for (const other of ports.length > 0 ? podsOn(node, scene) : NONE) {
      const clash = scene.evidence
        .asksOf(other)
        .ports.find((theirs) =>
          ports.some(
            ({ port, address }) => port === theirs.port && (!address || !theirs.address || address === theirs.address),
          ),
        );
      if (clash)
        return { kind: "host-port", what: `host port ${clash.port} is taken`, detail: `by ${quote(keyOf(other))}` };
    }
    return undefined;
  };
}

const IN_BYTES = /^(ephemeral-storage|hugepages-)/;

/** A resource by the ledger's name or by the kubelet's: `120m CPU`, `2Gi ephemeral-storage`. */
export function amountOf(resource: string, value: number): string {
  if (resource in RESOURCES) return amount(resource as Resource, value);
  return `${IN_BYTES.test(resource) ? formatSize(value) : value} ${resource}`;
}

/** All that the scheduler counts of a pod. */
export function requestsOf(pod: Pod): [resource: string, amount: number][] {
  const own = footprintOf(pod);
  const ofLedger = Object.fromEntries(RESOURCE_NAMES.filter(isScheduled).map((name) => [name, own[name]]));
  return Object.entries({ ...ofLedger, ...pod.requests.others }).filter(([, value]) => value > 0);
}

function freeOf(resource: string, node: Node, scene: Scene): number {
  if (!(resource in RESOURCES)) return (node.allocatable[resource] ?? 0) - takenOn(node, resource, scene);
  const { capacity, placed } = scene.engine.ledgerOf(node);
  return capacity[resource as Resource] - placed[resource as Resource];
}

function resourceCheck(pod: Pod, scene: Scene): Check {
  const requests = requestsOf(pod);
  return (node) => {
    const short = requests.flatMap(([name, value]) => {
      const lacking = value - freeOf(name, node, scene);
      return lacking > 0 ? { name, lacking, share: lacking / value } : [];
    });
    if (short.length === 0) return undefined;
    const nouns = short.map(({ name }) => RESOURCES[name as Resource]?.nouns[1] ?? name);
    return {
      kind: "resources",
      what: `short of ${nouns.join(" and ")}`,
      detail: `it lacks ${short.map(({ name, lacking }) => amountOf(name, lacking)).join(" and ")}`,
      resources: short.map(({ name }) => name),
      gap: Math.max(...short.map(({ share }) => share)) + short.length,
    };
  };
}

export const attachedOn = once((node: Node, scene: Scene) => claimsByDriver(podsOn(node, scene), scene.view));

export interface Excess extends VolumeCount {
  readonly node: Node;
  readonly attached: number;
  readonly more: number;
}

/** The volume count that a pod with these claims, by driver, would pass on the node. */
export function excessOn(
  node: Node,
  wanted: ReadonlyMap<string, ReadonlySet<string>>,
  scene: Scene,
): Excess | undefined {
  for (const limit of scene.view.get("CSINode", node.name)?.counts ?? NONE) {
    const [{ driver, count }, claims] = [limit, wanted.get(limit.driver)];
    if (count === undefined || !claims) continue;
    const inUse = attachedOn(node, scene).get(driver) ?? new Set();
    const more = [...claims].filter((claim) => !inUse.has(claim)).length;
    if (more > 0 && inUse.size + more > count) return { ...limit, node, attached: inUse.size, more };
  }
  return undefined;
}

function driverCheck(pod: Pod, scene: Scene): Check {
  const { view } = scene;
  const wanted = claimsByDriver([pod], view);
  const required = [...wanted.keys()].filter((driver) => view.get("CSIDriver", driver)?.isRequiredOnNode);
  return (node) => {
    const absent = required.find((driver) => view.get("CSINode", node.name)?.drivers.includes(driver) === false);
    if (absent) return { kind: "driver", what: `the CSI driver ${quote(absent)} is not installed`, driver: absent };
    const excess = excessOn(node, wanted, scene);
    if (!excess) return undefined;
    const { driver, count, own = Infinity, attached, more } = excess;
    const detail = `it has ${counted(attached, "volume")}, and takes ${count}`;
    return attached + more <= own
      ? { kind: "mark", what: `slotkeeper's volume limit for ${driver}`, detail, driver }
      : { kind: "volume-count", what: `the attachment limit of ${driver}`, detail, driver };
  };
}

/** For each of the pod's volumes that only some nodes can use, those nodes. One that is still to be made has its class's. */
export function reachesOf(pod: Pod, { view, evidence }: Scene): Placement[] {
  return claimsOf(pod, view).flatMap(({ volume, bound, className = "" }) => {
    const terms = bound ? evidence.volumes.get(volume?.name ?? "")?.terms : view.get("StorageClass", className)?.reach;
    return terms?.length ? { ...ANYWHERE, terms } : [];
  });
}

function volumeChecks(pod: Pod, scene: Scene): [reach: Check, storage: Check] {
  const reaches = reachesOf(pod, scene);
  const needs = storageNeeds(wantingVolumes(claimsOf(pod, scene.view), scene.view), scene.view);
  return [
    (node) => {
      const [unmet] = reaches.flatMap((reach) => (selects(reach, node) ? [] : unmetBy(node, reach)));
      const has =
        unmet &&
        (node.labels[unmet.key] ??
          (unmet.key.endsWith("/zone") && node.labels[ZONE]
            ? `${node.labels[ZONE]}, and lacks that label`
            : undefined));
      return (
        unmet && {
          kind: "volume-reach",
          what: `its volume needs ${describeSelector([unmet])}`,
          detail: has && `it has ${has}`,
          unmet,
        }
      );
    },
    (node) => {
      const ledger = scene.engine.ledgerOf(node);
      for (const need of needs) {
        const name = need.kind === "disks" ? need.className : need.kind === "space" ? need.demand.store.name : "";
        const isAbsent =
          need.kind === "disks" && !ledger.storage.entries.some(({ resource }) => resource === `disks/${name}`);
        const has = isAbsent ? "no such disk" : entryLacking(need, ledger, scene)?.describe();
        if (has) return { kind: "storage", what: `short of storage of class ${quote(name)}`, detail: `it has ${has}` };
      }
      return undefined;
    },
  ];
}

/** Tells for any node what the scheduler would find first. */
export function obstaclesFor(pod: Pod, scene: Scene): Check {
  const checks = [
    ...taintChecks(pod, scene),
    selectorCheck(pod),
    portCheck(pod, scene),
    resourceCheck(pod, scene),
    ...(pod.claims.length > 0 ? [driverCheck(pod, scene), ...volumeChecks(pod, scene)] : []),
    ...neighbourChecks(pod, scene),
  ];
  return (node) => {
    for (const check of checks) {
      const obstacle = check(node);
      if (obstacle) return obstacle;
    }
    return undefined;
  };
}

/** Tells for any node why it is not meant for the pod at all, whatever else the scheduler would find first. */
export function misfitsFor(pod: Pod, scene: Scene): Check {
  const [selector, [reach], resources] = [selectorCheck(pod), volumeChecks(pod, scene), resourceCheck(pod, scene)];
  const devices = requestsOf(pod).filter(([name]) => name.includes("/"));
  return (node) =>
    selector(node) ?? reach(node) ?? (devices.some(([name]) => !node.allocatable[name]) ? resources(node) : undefined);
}
