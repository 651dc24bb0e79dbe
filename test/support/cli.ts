import { inject } from "vitest";
import { type Outcome, type RunOptions, run, Service } from "./cluster/processes.ts";

/** The path of this run's build of cli/main.js. */
export const cliPath: string = inject("cli");

/** Runs a command to its end. A non-zero exit is an outcome, not an error. */
export function runCli(args: readonly string[], options?: RunOptions): Promise<Outcome> {
  return run(process.execPath, [cliPath, ...args], options);
}

/** Starts a command that keeps running. It dies with the test run at the latest. */
export function startCli(args: readonly string[], options?: RunOptions): Service {
  return new Service("slotkeeper", process.execPath, [cliPath, ...args], options);
}
