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
import type { Explanation } from "../../rules/rule.ts";
import { missingCarrier } from "../../steering/no-carrier.ts";
import { wantedMarkers } from "../../steering/passes.ts";
import { taintedBy } from "../../steering/taint.ts";
import type { Cause } from "../cause.ts";
import { nodesOf, once, podsOn, type Scene, suits } from "../cause.ts";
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

/** The marks on a node that a running server would lift. */
interface Stale {
  readonly node: Node;
  readonly taint: Node["taints"][number] | undefined;
  /** By marker, its carrier. */
  readonly markers: ReadonlyMap<string, Pod>;
  readonly isLimited: boolean;
}

const staleMarks = once((scene: Scene): Stale[] => {
  if (isReplicaAlive(scene)) return [];
  return nodesOf(scene).flatMap((node) => {
    const own = node.taints.find(({ key }) => OWN_TAINTS.includes(key));
    const taint = own && !taintedBy(node, scene.engine) ? own : undefined;
    const shown = podsOn(node, scene).flatMap((pod) =>
      Object.keys(pod.labels).flatMap((key): [string, Pod][] =>
        isMarker(key) && !isPass(key) && pod.terms.length === 0 ? [[key, pod]] : [],
      ),
    );
    const wanted = shown.length > 0 ? wantedMarkers(node, scene.engine) : {};
    const markers = new Map(shown.filter(([key]) => !(key in wanted)));
    const isLimited = !!scene.view.get("CSINode", node.name)?.counts.some(({ isOurs }) => isOurs);
    return taint || markers.size > 0 || isLimited ? { node, taint, markers, isLimited } : [];
  });
});

function markAgainst(pod: Pod, { node, taint, markers, isLimited }: Stale, scene: Scene): string | undefined {
  if (taint && !tolerates(pod.placement.tolerations, taint)) return `taint ${quote(taint.key)}`;
  for (const { marker } of pod.terms) {
    const carrier = markers.get(marker);
    if (carrier) return `marker ${quote(marker)} on pod ${quote(keyOf(carrier))}`;
  }
  const [excess] = isLimited ? excessesOf(pod, [node], scene) : [];
  const isOurs = excess?.isOurs && excess.attached + excess.more <= (excess.own ?? Infinity);
  return isOurs ? `volume limit of ${excess.count} for ${excess.driver}` : undefined;
}

function explain(node: Node, mark: string, { evidence }: Scene): Explanation {
  const namespace = evidence.leases[0]?.namespace || NAME;
  return {
    message: `slotkeeper's ${mark} closes node ${quote(node.name)}, although its cause has ended. No replica is alive to lift it.`,
    facts: { node: node.name, mark },
    fixes: [
      {
        text: "Start slotkeeper again, or remove all of its marks:",
        command: `slotkeeper cleanup --namespace ${shellWord(namespace)}`,
      },
    ],
  };
}

export const markLeftBehind: Cause = {
  code: "mark-left-behind",
  title: "A mark of slotkeeper's was left behind",
  ofUnplacedPod(pod, scene) {
    for (const stale of staleMarks(scene)) {
      const { node } = stale;
      const mark = markAgainst(pod, stale, scene);
      if (!mark || !suits(pod, node, scene, (key) => OWN_TAINTS.includes(key))) continue;
      const [{ footprint, mounts }, ledger] = [needOf(pod, scene), scene.engine.ledgerOf(node)];
      if (fits(withCompanions(footprint, unshared(mounts, ledger)), ledger.free)) return explain(node, mark, scene);
    }
    return undefined;
  },
};

/** Its Event comes from the markers' controller, which writes one for a whole pool. */
export const noCarrier: Cause = {
  code: "no-carrier",
  title: "Full, with no marker carrier",
  ofNode(node, { engine, now, config }) {
    const isNew = now - node.createdAt < config.stranded.afterSeconds * 1000;
    const missing = isNew ? undefined : missingCarrier(node, engine);
    return missing?.facts.hasFix ? missing : undefined;
  },
};
