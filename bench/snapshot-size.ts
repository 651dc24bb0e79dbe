// Runs `doctor` on dumps as kubectl prints them, up to the largest cluster that Kubernetes supports.
import { spawnSync } from "node:child_process";
import { closeSync, openSync, rmSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { CLAIMS_PER_NODE, claim, csiNode, DAEMONS, daemonSet, node, PODS_PER_NODE, pod, volume } from "./fixtures.ts";
import { CLI, type Result, type Rig } from "./rig.ts";

const MIB = 2 ** 20;

const FORMATS = {
  json: {
    start: '{\n    "apiVersion": "v1",\n    "items": [\n',
    item: (object) => JSON.stringify(object, undefined, 4).replace(/^/gm, " ".repeat(8)),
    between: ",\n",
    end: '\n    ],\n    "kind": "List"\n}\n',
  },
  yaml: {
    start: "apiVersion: v1\nitems:\n",
    item: (object) => stringify([object], { indentSeq: false, version: "1.1", aliasDuplicateObjects: false }),
    between: "",
    end: "kind: List\n",
  },
};

function* objectsOf(nodes: number) {
  const kinds = [
    ["v1", "Node", node, nodes],
    ["storage.k8s.io/v1", "CSINode", csiNode, nodes],
    ["apps/v1", "DaemonSet", daemonSet, DAEMONS.length],
    ["v1", "PersistentVolumeClaim", claim, nodes * CLAIMS_PER_NODE],
    ["v1", "PersistentVolume", volume, nodes * CLAIMS_PER_NODE],
    ["v1", "Pod", pod, nodes * PODS_PER_NODE],
  ] as const;
  for (const [apiVersion, kind, make, count] of kinds) {
    for (let number = 0; number < count; number++) {
      const object = make(number);
      // kubectl leaves them out.
      yield { apiVersion, kind, ...object, metadata: { ...object.metadata, managedFields: undefined } };
    }
  }
}

export async function snapshotSize(rig: Rig): Promise<Result[]> {
  const usage = rig.write(
    "usage.mjs",
    'process.on("exit", () => console.error("usage", JSON.stringify(process.resourceUsage())));',
  );

  function doctor(file: string, nodes: number, options: string[]) {
    const args = [...options, "--import", usage, CLI, "doctor", "--snapshot", file, "-o", "json"];
    const { stdout, stderr } = spawnSync(process.execPath, args, { encoding: "utf8", maxBuffer: 1024 * MIB });
    if (!stdout || JSON.parse(stdout).pods !== nodes * PODS_PER_NODE) throw new Error(`not all was read: ${stderr}`);
    const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(/^usage (.*)/m.exec(stderr)[1]);
    const [seconds, mib] = [(userCPUTime + systemCPUTime) / 1e6, maxRSS / 1024];
    const size = (statSync(file).size / MIB).toFixed(0);
    return {
      seconds,
      mib,
      figure: `${mib.toFixed(0)} MiB resident`,
      detail: `${size} MiB, ${seconds.toFixed(1)} s of CPU`,
    };
  }

  function dumped(format: keyof typeof FORMATS, nodes: number, options: string[] = []) {
    const [file, { start, item, between, end }] = [join(rig.folder, `dump.${format}`), FORMATS[format]];
    const descriptor = openSync(file, "w");
    let lead = start;
    for (const object of objectsOf(nodes)) {
      writeSync(descriptor, lead + item(object));
      lead = between;
    }
    writeSync(descriptor, end);
    closeSync(descriptor);
    try {
      return doctor(file, nodes, options);
    } finally {
      rmSync(file);
    }
  }

  const growth = (format: string, small, large): Result => ({
    measure: `CPU for that ${format}, to a tenth of the cluster`,
    figure: `${(large.seconds / small.seconds).toFixed(1)}x`,
    ...{ target: "12x", met: large.seconds <= 12 * small.seconds, detail: small.detail },
  });
  const heap = ["--max-old-space-size=512"];
  const [usual, tenth, largest] = [dumped("json", 340, heap), dumped("json", 500), dumped("json", 5000)];
  const [smallYaml, usualYaml] = [dumped("yaml", 34, heap), dumped("yaml", 340, heap)];
  return [
    { measure: "10,200 pods and 340 nodes as JSON, in a heap of 512 MiB", ...usual },
    { measure: "150,000 pods and 5,000 nodes as JSON", ...largest, target: "1024 MiB", met: largest.mib <= 1024 },
    growth("JSON", tenth, largest),
    { measure: "10,200 pods and 340 nodes as YAML, in a heap of 512 MiB", ...usualYaml },
    growth("YAML", smallYaml, usualYaml),
  ];
}
