import { SYSTEM_NAMESPACE } from "../../objects/labels.ts";
import { summary } from "../../store/derived.ts";
import { deploymentsOf } from "../autoscalers.ts";
import type { Facts } from "../facts.ts";

/** Of several Deployments, those in the system's namespace count, and they must agree. */
const deployed = summary((view): number => {
  const all = deploymentsOf("karpenter", view);
  const ofSystem = all.filter(({ namespace }) => namespace === SYSTEM_NAMESPACE);
  const [value = 0, ...others] = new Set((ofSystem.length > 0 ? ofSystem : all).map((each) => each.reservedEnis));
  return others.length > 0 ? 0 : value;
});

/** Karpenter's RESERVED_ENIS. */
export function reservedEnisOf({ view, config }: Facts): number {
  return config.reservedEnis ?? deployed(view);
}
