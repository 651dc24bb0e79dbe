import { advice, type Finding, subjectOf } from "../cluster/finding.ts";
import { mountsOf, needOf } from "../ledger/needs.ts";
import { keyOf } from "../objects/fields.ts";
import type { Pod } from "../objects/pod.ts";
import { quote } from "../plumbing/text.ts";
import { type Scene, saidOf, waits } from "./cause.ts";
import { findingOf, whyWaiting } from "./causes/index.ts";
import { blockedBehindPod, daemonsOf, nodeNotReady, unregisteredOn } from "./causes/startup.ts";

/** The pods on its node that a pod cannot start without: its companions, and the plugins of the drivers that it lacks. */
function blockersOf(pod: Pod, scene: Scene): Pod[] {
  const node = scene.view.get("Node", pod.nodeName ?? "");
  if (!node || pod.started) return [];
  const groups = mountsOf(pod, scene).map(({ group }) => group);
  const plugins = unregisteredOn(pod, node, scene).flatMap((driver) => daemonsOf(driver, scene).map(keyOf));
  if (groups.length + plugins.length === 0) return [];
  return [...scene.view.find("podsByNode", node.name)].filter(
    (other) =>
      other !== pod &&
      waits(other, scene.evidence) &&
      (groups.includes(needOf(other, scene).serves?.group ?? "") ||
        plugins.includes(`${other.namespace}/${other.owner?.name}`)),
  );
}

const LONGEST_CHAIN = 4;

/** Why a pod waits. If that is for another pod, it is why that one does, in the same words, with the fact `behind`. */
export function rootOf(pod: Pod, scene: Scene, depth = 0): Finding | undefined {
  const own = whyWaiting(pod, scene);
  if ((own && own.code !== nodeNotReady.code) || depth === LONGEST_CHAIN) return own;
  const [blocker] = blockersOf(pod, scene);
  if (!blocker) return own;
  const [subject, behind] = [subjectOf("Pod", pod), keyOf(blocker)];
  const root = rootOf(blocker, scene, depth + 1);
  if (root) return { ...root, subject, facts: { behind, ...root.facts } };
  const [said] = saidOf(blocker, scene);
  if (!said || /^(ContainerCreating|PodInitializing|Pulling)$/.test(said.reason)) return own;
  return findingOf(blockedBehindPod, subject, {
    message: `It needs a pod of its volume's driver on the same node, and that one waits with ${quote(said.reason)}.`,
    facts: { behind, reason: said.reason },
    fixes: advice("Mend that pod first. It is listed with its own message."),
  });
}
