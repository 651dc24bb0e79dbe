#!/usr/bin/env node
import { inspect } from "node:util";
import { CommanderError } from "commander";
import { program } from "../commands/program.ts";
import { print } from "../commands/terminal.ts";
import { InputError } from "../plumbing/errors.ts";

// A reader such as `head` may leave before we have finished.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

try {
  await program().parseAsync();
} catch (error) {
  if (error instanceof InputError) print(process.stderr, `slotkeeper: ${error.message}\n`);
  else if (!(error instanceof CommanderError)) print(process.stderr, `slotkeeper: internal error: ${inspect(error)}\n`);
  process.exit(error instanceof CommanderError && error.exitCode === 0 ? 0 : 2);
}
