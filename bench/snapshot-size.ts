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

/** Of ten workloads, each of which asks for more CPU than a node has, and spreads over the zones. */
function unplaced(number: number) {
  const [{ metadata, spec }, app] = [pod(number, 0, "new"), `waiting-${number % 10}`];
  const labelSelector = { matchLabels: { app } };
  const spread = {
    maxSkew: 1,
    topologyKey: "topology.kubernetes.io/zone",
    whenUnsatisfiable: "DoNotSchedule",
    labelSelector,
  };
  const containers = [{ name: "app", image: "app", resources: { requests: { cpu: String(64 + (number % 10)) } } }];
  const conditions = [
    { type: "PodScheduled", status: "False", reason: "Unschedulable", message: "0/3000 nodes are available" },
  ];
  const ownerReferences = [{ kind: "StatefulSet", name: app, controller: true }];
  return {
    metadata: {
      ...metadata,
      namespace: "default",
      name: `${app}-${number}`,
      uid: `waiting-${number}`,
      labels: { app },
      ownerReferences,
    },
    spec: { tolerations: spec.tolerations, containers, topologySpreadConstraints: [spread] },
    status: { phase: "Pending", conditions },
  };
}

function* objectsOf(nodes: number, waiting: number) {
  const kinds = [
    ["v1", "Node", node, nodes],
    ["storage.k8s.io/v1", "CSINode", csiNode, nodes],
    ["apps/v1", "DaemonSet", daemonSet, DAEMONS.length],
    ["v1", "PersistentVolumeClaim", claim, nodes * CLAIMS_PER_NODE],
    ["v1", "PersistentVolume", volume, nodes * CLAIMS_PER_NODE],
    ["v1", "Pod", pod, nodes * PODS_PER_NODE],
    ["v1", "Pod", unplaced, waiting],
  ] as const;
  for (const [apiVersion, kind, make, count] of kinds) {
    for (let number = 0; number < count; number++) {
      const object = make(number);
      // kubectl leaves them out.
      yield { apiVersion, kind, ...object, metadata: { ...object.metadata, managedFields: undefined } };
    }
  }
}

/** Returns a function that dumps a cluster, and measures `doctor` on it. */
function dumpingIn(rig: Rig) {
  const usage = rig.write(
    "usage.mjs",
    'process.on("exit", () => console.error("usage", JSON.stringify(process.resourceUsage())));',
  );

  function doctor(file: string, nodes: number, waiting: number, options: string[]) {
    const args = [...options, "--import", usage, CLI, "doctor", "--snapshot", file, "-o", "json"];
    const { stdout, stderr } = spawnSync(process.execPath, args, { encoding: "utf8", maxBuffer: 1024 * MIB });
    const report = stdout && JSON.parse(stdout);
    if (report?.pods !== nodes * PODS_PER_NODE + waiting) throw new Error(`not all was read: ${stderr}`);
    if (report.stuckPods.length < waiting) throw new Error("not every waiting pod was explained");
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

  return (format: keyof typeof FORMATS, nodes: number, options: string[] = [], waiting = 0) => {
    const [file, { start, item, between, end }] = [join(rig.folder, `dump.${format}`), FORMATS[format]];
    const descriptor = openSync(file, "w");
    let lead = start;
    for (const object of objectsOf(nodes, waiting)) {
      writeSync(descriptor, lead + item(object));
      lead = between;
    }
    writeSync(descriptor, end);
    closeSync(descriptor);
    try {
      return doctor(file, nodes, waiting, options);
    } finally {
      rmSync(file);
    }
  };
}

export async function manyWaiting(rig: Rig): Promise<Result[]> {
  const dumped = dumpingIn(rig);
  const [calm, busy] = [dumped("json", 3000), dumped("json", 3000, [], 1000)];
  return [
    {
      measure: "CPU of doctor on 3,000 nodes with 1,000 waiting pods of ten workloads, to the same with none",
      figure: `${(busy.seconds / calm.seconds).toFixed(2)}x`,
      ...{ target: "2x", met: busy.seconds <= 2 * calm.seconds, detail: calm.detail },
    },
  ];
}

export async function snapshotSize(rig: Rig): Promise<Result[]> {
  const dumped = dumpingIn(rig);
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
