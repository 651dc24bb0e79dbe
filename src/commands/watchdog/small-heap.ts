// Node itself takes about 50 of the watchdog's 64 MiB, so this is loaded before the rest of the command.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** A young generation that does not grow, and none of the compilers, whose code and scratch space take several MiB. */
const FLAGS = [
  "--semi-space-growth-factor=1",
  "--optimize-for-size",
  "--no-opt",
  "--no-maglev",
  "--no-sparkplug",
  "--expose-gc",
];

for (const flag of FLAGS) setFlagsFromString(flag);

export const collectGarbage = runInNewContext("gc") as () => void;
