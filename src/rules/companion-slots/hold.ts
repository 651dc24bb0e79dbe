import { isDaemon } from "../../cluster/daemons.ts";
import { driversOf } from "../../cluster/drivers/installed.ts";
import { asCompanion } from "../../ledger/companions.ts";
import { freeOn, hiddenRoom } from "../../ledger/hidden.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { fits, shortfalls } from "../../ledger/resources.ts";
import type { Mount } from "../../ledger/tally.ts";
import { withCompanions } from "../../ledger/tally.ts";
import type { Context } from "../rule.ts";

/** Markers and right-sizing tell the autoscaler the truth about one pod. It goes wrong when it moves several. */
export function holdOf(ledger: Ledger, context: Context): "full" | undefined {
  const free = freeOn(ledger, context);
  const keys = ledger.needs.flatMap(({ mounts }) => mounts.map(({ key }) => key));
  // Another pod like this one would share only what this one shares already.
  const isOwn = ({ key }: Mount): boolean => key === undefined || keys.indexOf(key) === keys.lastIndexOf(key);
  const lacksRoomForAnother = ledger.needs.some(({ footprint, mounts, stage }) => {
    if (mounts.length === 0 || stage === "leaving") return false;
    if (!fits(withCompanions(footprint, mounts), ledger.besideDaemons)) return false;
    const hidden = hiddenRoom(footprint, mounts);
    return shortfalls(withCompanions(footprint, mounts.filter(isOwn)), free).some((short) => hidden[short] > 0);
  });
  if (!lacksRoomForAnother) return undefined;
  const pods = [...context.view.find("podsByNode", ledger.node.name)];
  return pods.filter((pod) => !isDaemon(pod, context.view) && !asCompanion(driversOf(context), pod)).length > 1
    ? "full"
    : undefined;
}
