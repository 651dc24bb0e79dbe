// Serves the example snapshot on loopback and prints commands to try. Arguments go to `serve`.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const TRIES = [
  ["A patch: a pod with a local disk gets anti-affinity", "mutate", "local-disks"],
  ["A patch: a pod with an S3 volume keeps off nodes with no room for its companion", "mutate", "companion-slots-pod"],
  ["A denial: maxPods 58 on a pool that can launch an m7a.medium", "validate", "max-pods"],
  [
    "A refused binding: the node has a slot for the pod, and none for its companion",
    "validate",
    "companion-slots-binding",
  ],
];

function printCommands(url) {
  console.log(`\nslotkeeper serves examples/cluster at ${url}. Try these in another terminal, from this folder:`);
  for (const [title, route, review] of TRIES) {
    console.log(`\n# ${title}`);
    console.log(
      `curl -sS --cacert certs/ca.crt -H 'Content-Type: application/json' -d @examples/reviews/${review}.json ${url}/${route}`,
    );
  }
  console.log("\nTo read a patch, add:  | jq '.response.patch | @base64d | fromjson'\nCtrl-C stops the server.\n");
}

const serve = ["dist/cli/main.js", "serve", "--snapshot", "examples/cluster", ...process.argv.slice(2)];
const server = spawn(process.execPath, serve, { stdio: ["ignore", "pipe", "inherit"] });
server.on("exit", (code) => process.exit(code ?? 1));
// A terminal sends Ctrl-C to the server too.
process.on("SIGINT", () => {});
process.on("SIGTERM", () => server.kill());

createInterface({ input: server.stdout }).on("line", (line) => {
  console.log(line);
  if (line.includes('"msg":"listening"')) printCommands(JSON.parse(line).url);
});
