import { NAME } from "../../kube/installation.ts";
import { needOf } from "../../ledger/needs.ts";
import { fits } from "../../ledger/resources.ts";
import { unshared, withCompanions } from "../../ledger/tally.ts";
import { keyOf } from "../../objects/fields.ts";
import { OWN_TAINTS } from "../../objects/mark-keys.ts";
import type { Node } from "../../objects/node.ts";
import type { Pod } from "../../objects/pod.ts";
import { quote, shellWord } from "../../plumbing/text.ts";
import { missingCarrier } from "../../steering/no-carrier.ts";
import { explainMark, type Mark, markAgainst, marksOn } from "../../steering/standing.ts";
import { type Cause, nodesOf, once, podsOn, type Scene, suits, volumeOutOfReach } from "../cause.ts";

/** A new leader takes the Lease well within this. */
const TAKEOVER_MS = 60_000;

/** The Lease is the better witness, since a replica can run and be cut off. */
const isReplicaAlive = once(({ evidence, view, now }: Scene): boolean => {
  if (evidence.leases.length > 0) return evidence.leases.some(({ heldUntil }) => heldUntil + TAKEOVER_MS > now);
  const isReplica = ({ labels }: Pod): boolean => labels["app.kubernetes.io/name"] === NAME;
  return [...view.list("Pod")].some(
    (pod) => isReplica(pod) && pod.phase === "Running" && evidence.ofPod(pod).containers.length === 0,
  );
});

const marked = once((scene: Scene) =>
  nodesOf(scene)
    .map((node) => ({ node, marks: marksOn(node, scene.engine) }))
    .filter(({ marks }) => marks.length > 0),
);

function nameOf({ kind, value }: Mark, node: Node, scene: Scene): string {
  if (kind === "limit") return `volume limit of ${value.split("=").reverse().join(" for ")}`;
  const carrier = podsOn(node, scene).find(({ labels, terms }) => value in labels && terms.length === 0);
  return `${kind} ${quote(value)}${carrier ? ` on pod ${quote(keyOf(carrier))}` : ""}`;
}

export const markLeftBehind: Cause = {
  code: "mark-left-behind",
  title: "A mark of slotkeeper's was left behind",
  ofUnplacedPod(pod, scene) {
    for (const { node, marks } of isReplicaAlive(scene) ? [] : marked(scene)) {
      // A limit is one count for all pods, so only the pod's own room tells whether it is out of date.
      const stale = marks.find(({ kind, isWanted, bars }) => (kind === "limit" || !isWanted) && bars(pod));
      if (!stale || !suits(pod, node, scene, (key) => OWN_TAINTS.includes(key))) continue;
      const [{ footprint, mounts }, ledger] = [needOf(pod, scene), scene.engine.ledgerOf(node)];
      if (!fits(withCompanions(footprint, unshared(mounts, ledger)), ledger.free)) continue;
      const mark = nameOf(stale, node, scene);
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
