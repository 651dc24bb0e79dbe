import { tolerates } from "../../cluster/matching.ts";
import { NAME } from "../../kube/installation.ts";
import { needOf } from "../../ledger/needs.ts";
import { fits } from "../../ledger/resources.ts";
import { unshared, withCompanions } from "../../ledger/tally.ts";
import { keyOf } from "../../objects/fields.ts";
import { OWN_TAINTS } from "../../objects/mark-keys.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { isMarker, isPass } from "../../objects/terms.ts";
import { quote, shellWord } from "../../plumbing/text.ts";
import { missingCarrier } from "../../steering/no-carrier.ts";
import { wantedMarkers } from "../../steering/passes.ts";
import { explainMark, markAgainst, marksOn } from "../../steering/standing.ts";
import { taintedBy } from "../../steering/taint.ts";
import { type Cause, nodesOf, once, podsOn, type Scene, suits, volumeOutOfReach } from "../cause.ts";
import { excessesOf } from "./room.ts";

/** A new leader takes the Lease well within this. */
const TAKEOVER_MS = 60_000;

/** The Lease is the better witness, since a replica can run and be cut off. */
function isReplicaAlive({ evidence, view, now }: Scene): boolean {
  if (evidence.leases.length > 0) return evidence.leases.some(({ heldUntil }) => heldUntil + TAKEOVER_MS > now);
  const isReplica = ({ labels }: Pod): boolean => labels["app.kubernetes.io/name"] === NAME;
  return [...view.list("Pod")].some(
    (pod) => isReplica(pod) && pod.phase === "Running" && evidence.ofPod(pod).containers.length === 0,
  );
}

/** For a node with marks that a running server would lift, tells which of them keeps a pod off. */
function staleMarksOn(node: Node, scene: Scene): ((pod: Pod) => string | undefined) | undefined {
  const own = node.taints.find(({ key }) => OWN_TAINTS.includes(key));
  const taint = own && !taintedBy(node, scene.engine) ? own : undefined;
  const shown = podsOn(node, scene).flatMap((pod) =>
    Object.keys(pod.labels).flatMap((key): [string, Pod][] =>
      isMarker(key) && !isPass(key) && pod.terms.length === 0 ? [[key, pod]] : [],
    ),
  );
  const wanted = shown.length > 0 ? wantedMarkers(node, scene.engine) : {};
  const carriers = new Map(shown.filter(([key]) => !(key in wanted)));
  const isLimited = scene.view.get("CSINode", node.name)?.counts.some(({ isOurs }) => isOurs);
  if (!taint && carriers.size === 0 && !isLimited) return undefined;
  return (pod) => {
    if (taint && !tolerates(pod.placement.tolerations, taint)) return `taint ${quote(taint.key)}`;
    for (const { marker } of pod.terms) {
      const carrier = carriers.get(marker);
      if (carrier) return `marker ${quote(marker)} on pod ${quote(keyOf(carrier))}`;
    }
    const [excess] = isLimited ? excessesOf(pod, [node], scene) : [];
    const isOurs = excess?.isOurs && excess.attached + excess.more <= (excess.own ?? Infinity);
    return isOurs ? `volume limit of ${excess.count} for ${excess.driver}` : undefined;
  };
}

const staleMarks = once((scene: Scene) =>
  (isReplicaAlive(scene) ? [] : nodesOf(scene)).flatMap((node) => {
    const markAgainst = staleMarksOn(node, scene);
    return markAgainst ? { node, markAgainst } : [];
  }),
);

export const markLeftBehind: Cause = {
  code: "mark-left-behind",
  title: "A mark of slotkeeper's was left behind",
  ofUnplacedPod(pod, scene) {
    for (const { node, markAgainst } of staleMarks(scene)) {
      const mark = markAgainst(pod);
      if (!mark || !suits(pod, node, scene, (key) => OWN_TAINTS.includes(key))) continue;
      const [{ footprint, mounts }, ledger] = [needOf(pod, scene), scene.engine.ledgerOf(node)];
      if (!fits(withCompanions(footprint, unshared(mounts, ledger)), ledger.free)) continue;
      const command = `slotkeeper cleanup --namespace ${shellWord(scene.evidence.leases[0]?.namespace || NAME)}`;
      return {
        message: `slotkeeper's ${mark} closes node ${quote(node.name)}, although its cause has ended. No replica is alive to lift it.`,
        facts: { node: node.name, mark },
        fixes: [{ text: "Start slotkeeper again, or remove all of its marks:", command }],
      };
    }
    return undefined;
  },
};

const marked = once((scene: Scene) =>
  nodesOf(scene)
    .map((node) => ({ node, marks: marksOn(node, scene.engine) }))
    .filter(({ marks }) => marks.length > 0),
);

/** Its Event comes from a controller of its own, which asks less often than the others do. */
export const keptOffByMark: Cause = {
  code: "kept-off-by-mark",
  title: "Kept off nodes where it could not start",
  ofUnplacedPod(pod, scene) {
    for (const { node, marks } of pod.unschedulable ? marked(scene) : []) {
      const mark = markAgainst(pod, marks, node, scene.view);
      if (mark && !volumeOutOfReach(pod, node, scene)) return explainMark(mark);
    }
    return undefined;
  },
};

/** Its Event comes from the markers' controller, which writes one for a whole pool. */
export const noCarrier: Cause = {
  code: "no-carrier",
  title: "Full, with no marker carrier",
  needsWholeView: true,
  ofNode(node, { engine, now, config }) {
    const isNew = now - node.createdAt < config.stranded.afterSeconds * 1000;
    const missing = isNew ? undefined : missingCarrier(node, engine);
    return missing?.facts.hasFix ? missing : undefined;
  },
};
