#!/usr/bin/env node
// The pre-commit hook's entry, which builds its clone on first use. With `language: node`, pre-commit would install
// globally from Git, and for that npm fetches no dev dependencies to build with.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";

const main = new URL("../dist/cli/main.js", import.meta.url);
if (!existsSync(main)) {
  const build = "npm ci --include=dev --ignore-scripts --no-audit --no-fund && npm run build";
  execSync(build, { cwd: new URL("..", import.meta.url), stdio: ["ignore", "ignore", "inherit"] });
}
await import(main);
