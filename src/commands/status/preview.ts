import { modeOf } from "../../cluster/facts.ts";
import { type Finding, textOf } from "../../cluster/finding.ts";
import { claimsOf } from "../../cluster/storage/claims.ts";
import { type Config, isEnforcedEverywhere } from "../../config/schema.ts";
import { noAddress } from "../../diagnose/causes/addresses.ts";
import { noFreeDisk, noLocalStorage } from "../../diagnose/causes/disks.ts";
import { noCompanionRoom } from "../../diagnose/causes/room.ts";
import { nodeNotReady } from "../../diagnose/causes/startup.ts";
import { examine, type WaitingPod } from "../../diagnose/examine.ts";
import { Engine } from "../../engine/engine.ts";
import { modeFor } from "../../engine/modes.ts";
import { keyOf } from "../../objects/fields.ts";
import type { Node } from "../../objects/node.ts";
import { isTerminal, type Pod } from "../../objects/pod.ts";
import { RULE_NAMES } from "../../rules/index.ts";
import { STEERING } from "../../steering/new-pod.ts";
import { type StandingMark, wantedMarks } from "../../steering/standing.ts";

export interface Entry {
  /** As `namespace/name` for a pod, and else as `Kind/name`. */
  readonly object: string;
  readonly rule: string;
  readonly reason: string;
}

/** What enforcing every rule that is not off, on every node, would do that is not done today. */
export interface Preview {
  readonly patched: readonly Entry[];
  readonly marked: readonly StandingMark[];
  readonly denied: readonly Entry[];
  readonly spared: readonly Entry[];
}

/** The rules that only warn, somewhere or everywhere. */
function heldBack(config: Config): string[] {
  return RULE_NAMES.filter((name) => modeOf(config, name) !== "off" && !isEnforcedEverywhere(config, name));
}

/** A rule keeps a pod from a node where it would hang, and shows the autoscaler that a disk is taken. */
function isAvoidable({ pod, finding }: WaitingPod): boolean {
  const causes = pod.nodeName ? [noCompanionRoom, noAddress, nodeNotReady] : [noFreeDisk, noLocalStorage];
  return causes.some(({ code }) => code === finding.code);
}

/** Undefined if everything is enforced already. With `only`, it is about that node and its pods. */
export async function previewOf(
  today: Engine,
  nodes: readonly Node[],
  excluded: readonly string[],
  only: string | undefined,
): Promise<Preview | undefined> {
  const { cluster, clock } = today;
  const names = heldBack(today.config);
  if (names.length === 0) return undefined;
  const rules = { ...today.config.rules, ...Object.fromEntries(names.map((name) => [name, "enforce" as const])) };
  const config = { ...today.config, rules, nodeSelector: {} };
  const engine = new Engine({ steering: STEERING, cluster, config, clock });
  await engine.sizePools();
  const context = engine.context();
  const isShown = (pod: Pod): boolean => !excluded.includes(pod.namespace) && (!only || pod.nodeName === only);

  const patchesOf = (pod: Pod): Entry[] =>
    engine.rules
      .filter(({ name }) => names.includes(name) && modeFor(name, pod, context) !== "off")
      .filter(({ name }) => pod.annotations[`slotkeeper.io/${name}`] === undefined)
      .flatMap(({ name, decides }) => {
        const anew = { ...pod, nodeName: undefined };
        const chosen = STEERING.choose(anew, decides.pod?.(anew, context, claimsOf(anew, context.view)) ?? [], context);
        const reasons = chosen.filter(({ level }) => level === "patched").map(({ message }) => message);
        return reasons.length > 0 ? { object: keyOf(pod), rule: name, reason: reasons.join(" ") } : [];
      });
  const { conflicts, stuckPods } = examine({ cluster, config, now: clock() });
  const isHeldBack = ({ rule }: Finding): boolean => names.includes(rule);
  return {
    patched: [...cluster.view.list("Pod")].filter((pod) => isShown(pod) && !isTerminal(pod)).flatMap(patchesOf),
    marked: nodes.flatMap((node) => {
      const already = wantedMarks(node, today);
      return wantedMarks(node, engine).filter(
        (mark) => !already.some(({ kind, value }) => kind === mark.kind && value === mark.value),
      );
    }),
    denied: (only ? [] : conflicts.filter(isHeldBack)).map((each) => ({
      object: `${each.subject?.kind}/${each.subject?.name}`,
      rule: each.rule,
      reason: textOf(each),
    })),
    spared: stuckPods
      .filter((each) => isShown(each.pod) && isHeldBack(each.finding) && isAvoidable(each))
      .map(({ pod, finding }) => ({ object: keyOf(pod), rule: finding.rule, reason: finding.message })),
  };
}
