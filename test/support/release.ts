import { execFileSync } from "node:child_process";
import { cpSync, existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./build.ts";
import { IMAGE } from "./cluster/chart.ts";
import { type Outcome, run } from "./cluster/processes.ts";

/** What a clone would hold if the work tree were committed: nothing built, nothing installed. */
export function copySources(to: string): void {
  const files = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    encoding: "utf8",
  });
  for (const file of files.split("\0").filter(existsSync)) cpSync(file, join(to, file));
}

/** Runs `npm run release` in a copy of the sources, with this checkout's packages. */
export function release(source: string, helm = "helm"): Promise<Outcome> {
  symlinkSync(join(ROOT, "node_modules"), join(source, "node_modules"));
  return run("npm", ["run", "release"], {
    cwd: source,
    env: { npm_config_update_notifier: "false", HELM: helm, IMAGE_REPOSITORY: IMAGE.repository },
  });
}
