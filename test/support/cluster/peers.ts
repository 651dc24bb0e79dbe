import { networkInterfaces } from "node:os";

/** The path in a setting that names a real controller, to run in place of its stand-in. */
export function realPeer(setting: "SLOTKEEPER_KARPENTER" | "SLOTKEEPER_MOUNTPOINT"): string | undefined {
  const path = process.env[setting];
  if (!path) return undefined;
  const isReachable = Object.values(networkInterfaces()).some((each) => each?.some(({ internal }) => !internal));
  if (isReachable) {
    throw new Error(
      `The program in ${setting} listens on every address, and cannot be told not to. Run this where there is only ` +
        `loopback: unshare --map-root-user --net sh -c 'ip link set lo up && COMMAND'`,
    );
  }
  return path;
}

export const isKarpenterReal = Boolean(process.env.SLOTKEEPER_KARPENTER);

/** From a change in the cluster to the removal of a node. Karpenter polls every 10 s, and validates for 15 s. */
export const KARPENTER_ROUND_MS = isKarpenterReal ? 25_000 : 2000;

/** A minute, at the pace of the autoscaler in use. */
export const MINUTE_MS = KARPENTER_ROUND_MS * 2.4;
