import { execFile } from "node:child_process";
import { devNull } from "node:os";
import { MAX_FILE_BYTES } from "../input/document.ts";

const TIMEOUT_SECONDS = 60;

/** Whatever a repository says, these keep a program from plugins, from Git and from any cluster. */
const CONFINED = {
  GIT_ALLOW_PROTOCOL: "none",
  HELM_PLUGINS: devNull,
  HELM_NO_PLUGINS: "1",
  KUBECONFIG: devNull,
  KUBERC: "off",
};

export type Rendering = { readonly text: string } | { readonly problem: string };

/** Undefined if the program is not installed. */
function run([program = "", ...args]: readonly string[]): Promise<Rendering | undefined> {
  const options = { env: { ...process.env, ...CONFINED }, timeout: TIMEOUT_SECONDS * 1000, maxBuffer: MAX_FILE_BYTES };
  return new Promise((resolve) => {
    execFile(program, args, options, (error, text, stderr) => {
      if (!error) return resolve({ text });
      if (error.code === "ENOENT") return resolve(undefined);
      const said = /^error:.*/ims.exec(stderr)?.[0] ?? (stderr || error.message);
      const why = error.killed ? `it took over ${TIMEOUT_SECONDS} s` : said.replace(/\s+/g, " ").trim().slice(0, 500);
      resolve({ problem: `${program} failed: ${why}` });
    }).stdin?.end();
  });
}

/** Runs the first of the commands whose program the user has. */
export async function renderWith(...commands: readonly (readonly string[])[]): Promise<Rendering> {
  for (const command of commands) {
    const rendering = await run(command);
    if (rendering) return rendering;
  }
  return { problem: `${commands.map(([program]) => program).join(" or ")} was not found on PATH` };
}
