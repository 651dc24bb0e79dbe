import { NONE } from "../objects/fields.ts";
import { FORECAST, isClosed, LIMITS_COPY, OPEN } from "../objects/mark-keys.ts";
import type { CsiNode, Node } from "../objects/node.ts";
import { rulesWanting } from "./choice.ts";
import { type Count, countsOf } from "./counts.ts";
import { isForecastLeft } from "./forecast.ts";
import { type ControllerOptions, forEachNode, type MarkKind } from "./kind.ts";
import { limitPatch } from "./limit-patch.ts";
import type { Controller, Plan } from "./reconciler.ts";

/** For Karpenter's cache to show a write, before the next one depends on it. */
const CATCH_UP_MS = 250;

/** The count to write for each driver that has a limit or should. One that is no longer wanted opens before it goes. */
function wantedCounts(csiNode: CsiNode, wanted: readonly Count[]): Map<string, number | undefined> {
  const counts = new Map<string, number | undefined>(csiNode.limited.map((driver) => [driver, undefined]));
  for (const present of csiNode.counts) if (isClosed(present)) counts.set(present.driver, OPEN);
  for (const { driver, count, least, most } of wanted) {
    const present = csiNode.counts.find((each) => each.driver === driver);
    const kept = present?.isOurs ? present.count : undefined;
    if (present) counts.set(driver, kept !== undefined && kept >= least && kept <= most ? kept : count);
  }
  return counts;
}

function copyOf(csiNode: CsiNode | undefined): string | undefined {
  const ours = csiNode?.counts.filter(({ isOurs }) => isOurs);
  return ours?.map(({ driver, count }) => `${driver}=${count}`).join() || undefined;
}

function copyPatch({ annotations }: Node, copy: string | undefined): object | undefined {
  return annotations[LIMITS_COPY] === copy ? undefined : { metadata: { annotations: { [LIMITS_COPY]: copy ?? null } } };
}

function controller(options: ControllerOptions): Controller {
  const { engine, nodes, writes, log, namespace } = options;
  /** By node, when it was last written, and whether the Node has yet to change after its CSINode. */
  const written = new Map<string, { readonly at: number; readonly isUntold: boolean }>();

  function plan(cached: Node): Plan {
    const { name } = cached;
    const cachedCsi = engine.cluster.view.get("CSINode", name);
    const [node, csiNode] = [writes.latest(cached), cachedCsi && writes.latest(cachedCsi)];
    if (!node || (cachedCsi && !csiNode)) return {};
    const { at = 0, isUntold = false } = written.get(name) ?? {};
    const copy = copyOf(csiNode);
    // After the kubelet's write the count may be what it was, so the copy has to differ in another way.
    const touch = copyPatch(node, copy) ?? (isUntold && copy ? copyPatch(node, undefined) : undefined);
    const isEarly = engine.clock() < at + CATCH_UP_MS;
    const context = engine.context();
    const hasForecast = (claim: string): boolean => isForecastLeft(claim, namespace, context);
    const isWanted = csiNode && rulesWanting("limit", cached, engine).length > 0;
    const wanted = isWanted ? countsOf(engine.ledgerOf(cached), context, hasForecast) : NONE;
    if (wanted.some(({ isTight }) => isTight)) nodes.mayOpen(name);
    const counts = csiNode && wantedCounts(csiNode, wanted);
    const isRemoving = [...(counts?.values() ?? [])].includes(undefined);
    const patch = counts && !(isRemoving && (touch || isEarly)) ? limitPatch(csiNode, counts) : undefined;
    const sending = (write: () => Promise<void>, untold: boolean): Plan["write"] => ({
      urgent: untold,
      send: async () => {
        await write();
        written.set(name, { at: engine.clock(), isUntold: untold });
        if (untold) log.debug({ node: name, limits: Object.fromEntries(counts ?? []) }, "limited");
      },
    });
    if (cachedCsi && patch) return { write: sending(() => writes.patch("CSINode", cachedCsi, patch), true) };
    if (isEarly) return { againAt: at + CATCH_UP_MS };
    if (touch) return { write: sending(() => writes.patch("Node", cached, touch), false) };
    written.delete(name);
    return {};
  }

  return forEachNode(
    options,
    "could not update a volume limit",
    plan,
    (name) => void written.delete(name),
    ({ kind, before, after }, touch) => {
      const claim = kind === "Pod" && !after ? before?.annotations[FORECAST] : undefined;
      for (const { nodeName } of claim ? engine.cluster.view.find("podsByClaim", claim) : NONE)
        if (nodeName) touch(nodeName);
    },
  );
}

const LIMITING = { for: "limit", verb: "patch", when: "enforced", unlessOff: ["volumeLimits"] } as const;

/** A CSINode's count of the volumes that its node takes. The scheduler and the autoscalers obey it for every pod. */
export const limit: MarkKind = {
  name: "limit",
  rights: [
    { group: "storage.k8s.io", resource: "csinodes", ...LIMITING },
    { resource: "nodes", ...LIMITING },
  ],
  controller,
};
