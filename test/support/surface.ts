// What the user docs show, as lines of text.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { run, Service } from "./cluster/processes.ts";
import { callOnce, logged } from "./https.ts";
import { stillCluster } from "./still-cluster.ts";

const textOf = (...path) => readFileSync(join(...path), "utf8");
const matches = (text, pattern) => [...text.matchAll(pattern)].map(([, group]) => group);

/** A line for each leaf. Its value is shown if `showsValue` says so for its path, and otherwise only its type. */
function leaves(value, path, showsValue = (_path) => true) {
  if (Array.isArray(value) && value.length > 0) return value.flatMap((item) => leaves(item, `${path}[]`, showsValue));
  if (value?.constructor === Object && Object.keys(value).length > 0)
    return Object.entries(value).flatMap(([key, item]) => leaves(item, `${path}.${key}`, showsValue));
  if (typeof value === "object") return value === null ? [`${path}: null`] : [path];
  return [`${path}: ${showsValue(path) ? JSON.stringify(value) : typeof value}`];
}

/** Values that a script would compare with. Sentences may be reworded. */
const isCode = (path) => /\.(version|rule|ruleId|id|level|cause|kind|operation|op|path|key|allowed|code)$/.test(path);

async function flagsOf(cli, command) {
  const { stdout } = await run(process.execPath, [cli, ...command, "--help"]);
  const usage = /^Usage: (.*)/.exec(stdout)[1];
  const flags = matches(stdout, /^ {2}(-.*(?:\n {4,}.*)*)/gm).flatMap((entry) => {
    const flag = [...command, entry.split(/\s{2,}/)[0]].join(" ");
    const choices = matches(/choices:([^)]*)/.exec(entry)?.[1] ?? "", /"(\w+)"/g).map(
      (each) => `${flag} takes ${each}`,
    );
    const defaults = matches(entry, /default:\s+"?(\w+)"?\)/g).map((each) => `${flag} defaults to ${each}`);
    return [flag, ...choices, ...defaults];
  });
  const commands = matches(stdout.split("Commands:")[1] ?? "", /^ {2}(?!help)([a-z-]+) /gm);
  // A command may gain an argument, as long as it is optional.
  const usages = [usage, usage.replace(/(?<=\[options\]) \[\w+\]$/, "")];
  return [...usages, ...flags, ...(await Promise.all(commands.map((each) => flagsOf(cli, [each])))).flat()];
}

/** Calls `use` with a function that calls a running server, and returns its lines and those of the metrics. */
async function served(root, cli, hasCluster, use = async (_call) => []) {
  const { folder, kubeconfig, close } = await stillCluster();
  writeFileSync(join(folder, "config.yaml"), "metrics: {port: 0}");
  const source = hasCluster ? ["--kubeconfig", kubeconfig] : ["--snapshot", join(root, "examples/cluster")];
  const args = [cli, "serve", "--port", "0", "--config", "config.yaml", ...source];
  const server = new Service("slotkeeper", process.execPath, args, { cwd: folder });
  try {
    await server.until("listen", async () => logged(server, "listening")[0]);
    const [{ url, metricsUrl }] = logged(server, "listening");
    const ca = textOf(folder, "certs/ca.crt");
    const lines = await use((path, body) => callOnce(Number(new URL(url).port), path, { ca }, body));
    const metrics = await (await fetch(`${metricsUrl}/metrics`)).text();
    const series = matches(metrics, /^(slotkeeper_\S+) /gm).map((each) => each.replace(/\ble="[^"]*"/, "le"));
    return [...lines, ...matches(metrics, /^# TYPE (slotkeeper_.*)/gm), ...series];
  } finally {
    await server.stop();
    close();
  }
}

async function routesOf(root, call) {
  const lines = [];
  for (const path of ["/healthz", "/readyz"]) lines.push(`GET ${path}: ${(await call(path)).status}`);
  for (const file of readdirSync(join(root, "examples/reviews"))) {
    const review = JSON.parse(textOf(root, "examples/reviews", file));
    const path = review.request.kind.kind === "Pod" ? "/mutate" : "/validate";
    const { response } = JSON.parse((await call(path, review)).body);
    const patch = response.patch && { patch: JSON.parse(atob(response.patch)) };
    lines.push(...leaves({ ...response, ...patch }, `POST ${path} ${file} `, isCode));
  }
  return lines;
}

async function reportOf(root, cli, name, command) {
  const { code, stdout } = await run(process.execPath, [cli, ...command.split(" ")], { cwd: join(root, "examples") });
  return [`${name} exits ${code}`, ...leaves(JSON.parse(stdout), `${name} `, isCode)];
}

/** Each part of the surface, for a checkout at `root` and its build. */
export const SURFACE = {
  "commands and flags": (_root, cli) => flagsOf(cli, []),
  "routes and metrics": async (root, cli) =>
    (await Promise.all([served(root, cli, false, (call) => routesOf(root, call)), served(root, cli, true)])).flat(),
  "config keys and defaults": async (root) =>
    leaves(JSON.parse(textOf(root, "config.schema.json")).properties, "schema")
      .filter((line) => /\.(type|enum\[\]|const|default)[:.[]/.test(line))
      .map((line) => line.replaceAll(".properties", "")),
  "chart values": async (root) => leaves(parse(textOf(root, "manifests/chart/values.yaml")), "values"),
  // Only a cluster shows these in use. This finds a changed spelling, which the tests on a cluster might share.
  "keys and Event reasons": async (_root, cli) => {
    const dist = join(cli, "../..");
    const files = readdirSync(dist, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".js"));
    const code = files.map((file) => textOf(dist, file)).join("\n");
    return matches(code, /["`]((?:slotkeeper\.io|karpenter\.sh)\/[\w.-]+|(?:[A-Z][a-z]+){2,})/g);
  },
  "JSON and SARIF reports": async (root, cli) => {
    const commands = {
      check: "check manifests cluster -o json",
      sarif: "check manifests cluster -o sarif",
      doctor: "doctor --snapshot incident -o json",
      "max-pods": "max-pods cluster m5.large -o json",
    };
    return (await Promise.all(Object.entries(commands).map((entry) => reportOf(root, cli, ...entry)))).flat();
  },
  exports: async (root, cli) => {
    const { bin, exports } = JSON.parse(textOf(root, "package.json"));
    return [...Object.keys(bin), ...Object.keys(exports), ...Object.keys(await import(join(cli, "../../capacity.js")))];
  },
};
