import { PASSING_TAINT, runsOnceStarted } from "../../cluster/daemons.ts";
import { advice } from "../../cluster/finding.ts";
import { zoneOf } from "../../cluster/shortages.ts";
import { figure } from "../../ledger/resources.ts";
import { INSTANCE_TYPE, NODE_POOL } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { age, counted, quote, shellWord } from "../../plumbing/text.ts";
import type { Explanation } from "../../rules/rule.ts";
import {
  type Cause,
  isStarting,
  lackedOn,
  nodesOf,
  nominationIn,
  nominationOf,
  once,
  podsOn,
  type Scene,
  saidOf,
  someOf,
} from "../cause.ts";
import { launchesFor } from "../launches.ts";
import { onceForAlike, surveyOf } from "../survey.ts";
import { subnetsCommand } from "./addresses.ts";
import { disagreement } from "./nomination.ts";

/** Karpenter and Cluster Autoscaler both give a launch this long. */
const LAUNCH_MS = 15 * 60_000;

function wouldHold(pod: Pod, node: Node, scene: Scene): boolean {
  return runsOnceStarted(pod, node, scene.view) && lackedOn(pod, node, scene).length === 0;
}

const withoutNetwork = once((scene: Scene) =>
  nodesOf(scene).filter(
    (node) =>
      node.lacksNetwork && !isStarting(node, scene) && !node.deleting && !scene.evidence.ofNode(node).isCordoned,
  ),
);

const CNI_AGENT = /^(aws-node|cilium|calico-node)$/;

function agentOn(node: Node, scene: Scene): Pod | undefined {
  return podsOn(node, scene).find(({ owner }) => owner?.kind === "DaemonSet" && CNI_AGENT.test(owner.name));
}

/** The same words for every pod and node behind it, so that the report gives them once. */
const explainNetwork = once((scene: Scene): Explanation | undefined => {
  const nodes = withoutNetwork(scene);
  const [node] = nodes;
  if (!node) return undefined;
  const agent = agentOn(node, scene);
  const [zone, ...otherZones] = new Set(nodes.map(zoneOf));
  const isOfZone =
    !!zone && otherZones.length === 0 && nodesOf(scene).some((each) => each.ready && zoneOf(each) !== zone);
  const cause = agent ? `${agent.owner?.name} does not become ready there` : "no pod of a CNI runs there";
  const logs = agent && {
    text: "The agent's log tells a full subnet from a missing IAM right, and from an API that it cannot reach:",
    command: `kubectl logs -n ${shellWord(agent.namespace)} ${shellWord(agent.name)}`,
  };
  const ofSubnet = {
    text: `Check that the subnet in ${zone} has free addresses, and add one with room if not:`,
    command: subnetsCommand(zone),
  };
  return {
    message: `${counted(nodes.length, "node")} cannot leave NotReady, because ${cause}: ${someOf(nodes)}.${isOfZone ? ` ${nodes.length > 1 ? "All are" : "It is"} in ${zone}, and other zones' nodes are ready.` : ""}`,
    facts: {
      node: node.name,
      nodes: nodes.map(({ name }) => name),
      zone: isOfZone ? zone : undefined,
      agent: agent?.owner?.name,
    },
    fixes: logs
      ? [...(isOfZone ? [ofSubnet] : []), logs]
      : advice("Install the CNI, or have its DaemonSet select these nodes and tolerate their taints."),
  };
});

const wouldGoWithoutNetwork = onceForAlike((pod, scene) =>
  withoutNetwork(scene).some((node) => wouldHold(pod, node, scene)),
);

export const nodesWithoutNetwork: Cause = {
  code: "nodes-without-network",
  title: "Nodes never get their network",
  ofUnplacedPod: (pod, scene) =>
    pod.unschedulable && wouldGoWithoutNetwork(pod, scene) ? explainNetwork(scene) : undefined,
};

/** The nodes that came after the pod, that hold nothing but daemons, and that turn it away for good. */
const unusedFor = onceForAlike((pod, scene): Node[] =>
  surveyOf(pod, scene).rejected.flatMap(({ node, obstacle }) => {
    const isLasting =
      obstacle.kind !== "cordon" && obstacle.kind !== "mark" && !PASSING_TAINT.test(obstacle.taint?.key ?? "");
    const isMeant = obstacle.kind !== "taint" && obstacle.kind !== "selector";
    return isLasting && isMeant && NODE_POOL in node.labels && scene.engine.ledgerOf(node).onlyDaemons ? node : [];
  }),
);

export const launchLoop: Cause = {
  code: "launch-loop",
  title: "Node after node is launched in vain",
  needsWholeView: true,
  ofUnplacedPod(pod, scene) {
    const { view, evidence } = scene;
    if (!pod.unschedulable || pod.targetNode) return undefined;
    const nominations = evidence
      .eventsOf("Pod", pod)
      .flatMap((event) => (event.reason === "Nominated" ? nominationIn(event, evidence) : []));
    const nominated = new Map(
      nominations.map(({ nodeClaim, node }) => [nodeClaim ?? node, view.get("Node", node ?? "")]),
    );
    // A node that came for other pods says nothing of this one.
    const isForIt = ({ labels }: Node): boolean =>
      nominated.size > 0 || !launchesFor(pod, scene).find(({ pool }) => pool.name === labels[NODE_POOL])?.hindrance;
    const unused = unusedFor(pod, scene).filter((node) => node.createdAt > pod.createdAt && isForIt(node));
    const count = Math.max(unused.length, nominated.size);
    if (unused.length < 2 && nominated.size < 3) return undefined;
    const isJudged = (node: Node | undefined): node is Node =>
      !!node?.ready && !!surveyOf(pod, scene).obstacleOn(node) && scene.engine.ledgerOf(node).onlyDaemons;
    const node = [...nominated.values(), ...unused].find(isJudged);
    if (!node) return undefined;
    const { why, fix } = disagreement(pod, node, scene);
    const [type, expected] = [
      node.labels[INSTANCE_TYPE],
      [...evidence.nodeClaims.values()].find(({ nodeName }) => nodeName === node.name)?.memory,
    ];
    const real = node.allocatable.memory ?? 0;
    const estimate =
      expected && expected > real && lackedOn(pod, node, scene).includes("memory")
        ? ` Karpenter reckoned with ${figure("memory", expected)} of allocatable memory, and the node has ${figure("memory", real)}.`
        : "";
    return {
      message: `Karpenter has launched ${counted(count, "node")} for the pod, and it fits none of them. The scheduler rejects ${quote(node.name)}${type ? ` (${type})` : ""}: ${why}.${estimate}`,
      facts: { node: node.name, instanceType: type, launches: count },
      fixes: advice(
        fix,
        type &&
          `Or exclude ${type} from NodePool ${quote(node.labels[NODE_POOL] ?? "")}. Another node like it will not help.`,
      ),
    };
  },
};

export const launchFails: Cause = {
  code: "launch-fails",
  title: "The node for the pod does not arrive",
  ofUnplacedPod(pod, scene) {
    const { nodeClaim = "", node } = nominationOf(pod, scene.evidence);
    const [claim, unfinished] = [
      scene.view.get("NodeClaim", nodeClaim),
      scene.evidence.nodeClaims.get(nodeClaim)?.unfinished,
    ];
    const said = saidOf(pod, scene).find(({ reason }) =>
      /^(InsufficientCapacity|FailedScaleUp|LaunchFailed|Unauthorized|\w*LimitExceeded)/.test(reason),
    );
    if (said && !scene.view.get("Node", node ?? "")) {
      return {
        message: `The launch of its node fails with ${quote(said.reason)}.`,
        facts: { nodeClaim: nodeClaim || undefined, reason: said.reason },
        fixes: advice(
          "The message tells a lack of capacity from a quota or a missing right. More instance types and zones help with the first.",
        ),
      };
    }
    const waited = claim && unfinished && !claim.nodeName ? scene.now - claim.createdAt : 0;
    if (waited <= scene.config.nodeReadiness.timeoutSeconds * 1000) return undefined;
    return {
      message: `NodeClaim ${quote(nodeClaim)} was made for it ${age(Math.floor(waited / 1000))} ago, and no node has joined the cluster (${quote(unfinished?.reason ?? "")}).`,
      facts: { nodeClaim, reason: unfinished?.reason },
      fixes: advice(
        "If the instance runs, its kubelet's log tells a node role without an access entry from a security group or route that blocks the API server, and from a userData that fails.",
      ),
    };
  },
};

const startingFor = onceForAlike(
  (pod, scene) =>
    surveyOf(pod, scene).rejected.find(
      ({ node, obstacle }) => obstacle.kind === "taint" && isStarting(node, scene) && wouldHold(pod, node, scene),
    )?.node,
);

const launching = once(({ view, now }: Scene) =>
  [...view.list("NodeClaim")].filter(
    ({ nodeName, createdAt, deleting }) => !nodeName && !deleting && now - createdAt < LAUNCH_MS,
  ),
);

function whatComes(pod: Pod, scene: Scene): string | undefined {
  const { view, evidence, now } = scene;
  if (pod.nominatedNode) return `the scheduler is making room on node ${quote(pod.nominatedNode)}`;
  if (pod.targetNode) return undefined;
  const events = evidence.eventsOf("Pod", pod).filter(({ at }) => now - at < LAUNCH_MS);
  const { nodeClaim, node: name } = nominationOf(pod, evidence);
  const node = view.get("Node", name ?? "") ?? startingFor(pod, scene);
  if (node && isStarting(node, scene)) return `node ${quote(node.name)} is starting`;
  if (nodeClaim && !node && events.some(({ reason }) => reason === "Nominated"))
    return `Karpenter is launching NodeClaim ${quote(nodeClaim)}`;
  if (events.find(({ reason }) => /ScaleUp$/.test(reason))?.reason === "TriggeredScaleUp")
    return "Cluster Autoscaler is adding a node";
  if (events.find(({ by }) => by === "karpenter")?.reason === "FailedScheduling") return undefined;
  const claim = launching(scene).find(({ createdAt }) => createdAt >= pod.createdAt);
  return claim && launchesFor(pod, scene).some(({ hindrance }) => !hindrance)
    ? `Karpenter is launching NodeClaim ${quote(claim.name)}`
    : undefined;
}

export const nodeOnItsWay: Cause = {
  code: "node-on-its-way",
  title: "A node is on its way",
  isPassing: true,
  ofUnplacedPod(pod, scene) {
    const coming = pod.unschedulable && whatComes(pod, scene);
    return coming ? { message: `No node takes it yet, and ${coming}.`, facts: {}, fixes: [] } : undefined;
  },
};
