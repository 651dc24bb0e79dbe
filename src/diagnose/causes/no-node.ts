import { PASSING_TAINT } from "../../cluster/daemons.ts";
import { advice, type Fix } from "../../cluster/finding.ts";
import { BRANCH_ENI } from "../../objects/bounds.ts";
import { NONE } from "../../objects/fields.ts";
import type { Expression } from "../../objects/labels.ts";
import { DEFAULT_SCHEDULER, type Pod } from "../../objects/pod.ts";
import { TOPOLVM_CAPACITY } from "../../objects/storage.ts";
import { groupsBy } from "../../plumbing/groups.ts";
import { counted, nearest, quote } from "../../plumbing/text.ts";
import type { Explanation } from "../../rules/rule.ts";
import { DEVICES } from "../../sizing/new-nodes.ts";
import { type Cause, heard, nodesOf, once, type Scene, saidOf } from "../cause.ts";
import { launchesFor, type PoolAnswer } from "../launches.ts";
import { linesOf, onceForAlike, type Rejection, type Survey, surveyOf } from "../survey.ts";

/** Every label that a node has or a pool promises, with its values. */
const labelsKnown = once((scene: Scene) => {
  const known = new Map<string, Set<string>>();
  const add = (key: string, values: readonly string[]): void => {
    for (const value of values) known.set(key, (known.get(key) ?? new Set<string>()).add(value));
  };
  const pools = [...scene.view.list("NodePool")];
  for (const labels of [...nodesOf(scene).map((node) => node.labels), ...pools.map((pool) => pool.templateLabels)])
    for (const [key, value] of Object.entries(labels)) add(key, [value]);
  for (const { key, operator, values = NONE } of pools.flatMap(({ requirements }) => requirements))
    if (operator === "In") add(key, values);
  return known;
});

/** The label that a key may be a misspelling of, or that has its name under another prefix. */
export function meantLabel(key: string, known: readonly string[]): string | undefined {
  return nearest(key, known) ?? known.find((each) => each.split("/").at(-1) === key.split("/").at(-1));
}

/** Names that differ only in a number, such as those of zones or types, are not misspellings of each other. */
function spellingOf({ key, operator, values = NONE }: Expression, scene: Scene): string | undefined {
  const known = labelsKnown(scene);
  if (operator !== "In" && operator !== "Exists") return undefined;
  if (!known.has(key)) {
    const meant = meantLabel(key, [...known.keys()].sort());
    return meant && `No node has the label ${quote(key)}. Did you mean ${quote(meant)}?`;
  }
  if (values.some((value) => known.get(key)?.has(value)) || /\/(zone|instance-[\w-]+|hostname|arch)$/.test(key))
    return undefined;
  const meant = values.map((value) => nearest(value, known.get(key) ?? NONE)).find(Boolean);
  return meant && `No node has ${quote(`${key}=${values[0]}`)}. Did you mean ${quote(meant)}?`;
}

function isOffered(resource: string, scene: Scene): boolean {
  return nodesOf(scene).some(({ allocatable }) => allocatable[resource]);
}

function toOffer(resource: string, scene: Scene): string {
  if (/^topolvm\.(io|cybozu\.com)\/capacity$/.test(resource)) {
    const hasBytes = nodesOf(scene).some(({ annotations }) =>
      Object.keys(annotations).some((key) => TOPOLVM_CAPACITY.test(key)),
    );
    return (
      `No node offers ${resource}${hasBytes ? ", although they have free bytes" : ""}: TopoLVM's webhook adds it for a scheduler extender, which EKS's scheduler lacks. ` +
      "Use storage capacity tracking, turn off TopoLVM's pod-mutating webhook, and recreate the pod."
    );
  }
  if (resource.startsWith("hugepages-")) return `No node offers ${resource}. Reserve them in the nodes' userData.`;
  return `No node offers ${resource}. Check that its ${resource === BRANCH_ENI ? "controller" : "device plugin"} runs on the nodes that have it, and tolerates their taints.`;
}

/** What would open the nearest node. */
function remedyFor({ node, obstacle, misfit = obstacle }: Rejection, scene: Scene): string {
  const { kind, resources = NONE, taint, unmet } = misfit;
  const unknown = unmet && !labelsKnown(scene).has(unmet.key) ? `No node has the label ${quote(unmet.key)}. ` : "";
  const isState = taint && PASSING_TAINT.test(taint.key);
  const remedies: Record<typeof kind, string> = {
    cordon: `Uncordon ${quote(node.name)} once the work on it is done, or add a node.`,
    taint: isState
      ? `That taint shows the state of ${quote(node.name)}. Repair or replace the node, and do not tolerate it.`
      : "If the pod belongs on those nodes, give it that toleration.",
    selector: `${unknown}Change the pod's selector, or add a node that matches it.`,
    "host-port": "Add a node, or do without the host port: a node has each port once.",
    resources: `${resources.join() === "slots" ? "Add a node" : "Lower the pod's requests, or add a node that is large enough"}.`,
    driver: "Have the driver's DaemonSet run on those nodes.",
    "volume-count": "Add a node in the volume's zone, or use a type that attaches more.",
    "volume-reach": "Add a node where the volume is. A volume cannot change its zone, except through a snapshot.",
    storage: "Add a node with such storage, or free some.",
    "spread-label": "Give the nodes that label, or correct the constraint's topologyKey.",
    spread:
      "Add room in the domain that has the fewest, or use ScheduleAnyway. If that domain's nodes are tainted, set nodeTaintsPolicy: Honor.",
    "pod-affinity": "Start the pod that it needs or make room beside it, or make the affinity a preference.",
    "pod-anti-affinity":
      "Add a node in another domain, or make the anti-affinity a preference. A rolling update needs a spare domain, or maxSurge: 0.",
    unwelcome: "Add a node in another domain, or narrow the other pod's anti-affinity.",
    mark: "Add a node. slotkeeper status says why the mark stands.",
  };
  return kind === obstacle.kind
    ? remedies[kind]
    : `${quote(node.name)} would not do anyway: ${misfit.what}. ${remedies[kind]}`;
}

const MOST_GROUPS = 4;
const MOST_POOLS = 3;

function atMost(most: number, lines: readonly string[], noun: string): string[] {
  const rest = lines.length - most;
  return rest > 1 ? [...lines.slice(0, most), `And ${counted(rest, noun)}, which the JSON report lists.`] : [...lines];
}

/** A line for the pools that give each answer. */
function groupsOfAnswers(answers: readonly PoolAnswer[]): string[] {
  return [...groupsBy(answers, ({ hindrance }) => hindrance?.why)].map(([why, alike]) => {
    const names = alike.map(({ pool }) => quote(pool.name)).join(", ");
    const [noun, ending] = alike.length > 1 ? ["NodePools", "launch"] : ["NodePool", "launches"];
    return `${noun} ${names} ${why ? `${ending} none: ${why}` : "could launch one, as far as taints, labels, sizes and limits go"}.`;
  });
}

/** For a pod that a pool could launch a node for, and that has none coming. */
function whyNoLaunch(pod: Pod, scene: Scene): string {
  return heard(pod, /unsatisfiable topology constraint/, scene)
    ? "Karpenter finds no domain that meets the pod's spread or affinity. Have the pool allow a domain with fewer such pods, or use ScheduleAnyway. If Karpenter's message shows no counts at all, the fault is in its release."
    : "Karpenter has launched nothing. Its Events on the pod, or its log, tell a lack of capacity or quota from a topology that it cannot meet, and from its not running.";
}

/** Cluster Autoscaler knows of a group without nodes only what its tags say. */
function toGrowGroup(pod: Pod, unmet: Expression | undefined, scene: Scene): string | undefined {
  if (heard(pod, /max node group size reached/, scene)) return "Raise the maximum size of the node group.";
  if (!unmet || !heard(pod, /didn't trigger scale-up.*affinity/, scene)) return undefined;
  return `If a group that is at zero has that label, give its Auto Scaling group the tag ${quote(`k8s.io/cluster-autoscaler/node-template/label/${unmet.key}`)}.`;
}

/** The nearest pool's fix is the better one, unless the pod is not meant for that pool. */
function fixesFor(pod: Pod, { rejected }: Survey, [best]: readonly PoolAnswer[], scene: Scene): Fix[] {
  const [miss] = rejected;
  const unmet = rejected.find(({ obstacle }) => obstacle.kind === "selector")?.obstacle.unmet;
  const misspelt = unmet && miss?.obstacle.kind === "selector" && spellingOf(unmet, scene);
  if (misspelt) return advice(misspelt);
  const absent = miss?.obstacle.resources?.find((name) => /\/|^hugepages-/.test(name) && !isOffered(name, scene));
  if (absent && (best?.hindrance?.kind ?? "size") === "size" && !DEVICES.has(absent))
    return advice(toOffer(absent, scene));
  if (best && !best.hindrance) return advice(whyNoLaunch(pod, scene));
  const { kind, fix } = best?.hindrance ?? {};
  const isBetter = kind === "toleration" ? !miss || !!miss.misfit : kind !== "taint" || !miss;
  if (fix && isBetter) return advice(fix);
  return advice(
    absent ? toOffer(absent, scene) : miss && remedyFor(miss, scene),
    toGrowGroup(pod, unmet, scene),
    !miss && "Add a node.",
  );
}

const explain = onceForAlike((pod, scene): Explanation | undefined => {
  const survey = surveyOf(pod, scene);
  if (survey.open.length > 0) return undefined;
  const [miss, { length }] = [survey.rejected[0], survey.rejected];
  const answers = pod.targetNode ? NONE : launchesFor(pod, scene);
  const [groups, pools] = [linesOf(survey), groupsOfAnswers(answers)];
  const lead =
    length > 1
      ? `None of ${length} nodes takes it.`
      : miss
        ? "Its one possible node does not take it."
        : "There is no node.";
  const lacks = miss?.obstacle.kind === "resources" && length > 1 && miss.obstacle.detail?.replace(/^it /, "");
  return {
    message: [
      lacks ? `${lead} The nearest miss: ${miss?.node.name} ${lacks}.` : lead,
      ...atMost(MOST_GROUPS, groups, "more group"),
      ...atMost(MOST_POOLS, pools, "more pool"),
    ].join("\n"),
    facts: { node: miss?.node.name, obstacle: miss?.obstacle.kind, groups, pools },
    fixes: fixesFor(pod, survey, answers, scene),
  };
});

/** The general answer, for a pod that no special cause explains. */
export const noNodeFits: Cause = {
  code: "no-node-fits",
  title: "No node takes the pod",
  needsWholeView: true,
  ofUnplacedPod: (pod, scene) => (pod.unschedulable ? explain(pod, scene) : undefined),
};

export const noScheduler: Cause = {
  code: "no-scheduler",
  title: "No scheduler has looked at the pod",
  ofUnplacedPod(pod, scene) {
    if (pod.scheduler === DEFAULT_SCHEDULER || saidOf(pod, scene).length > 0) return undefined;
    return {
      message: `It asks for the scheduler ${quote(pod.scheduler)}, which has left no condition or Event on it.`,
      facts: { scheduler: pod.scheduler },
      fixes: advice(
        "Check that this scheduler runs, and whether its queue holds the pod back. Or remove schedulerName.",
      ),
    };
  },
};
