import type { Manifest } from "./cluster/api.ts";
import { pod } from "./cluster/manifests.ts";
import { HOSTNAME, type NodeType, ZONE } from "./cluster/node-types.ts";
import type { Dice } from "./differential/dice.ts";

/** Nodes and pods with every obstacle that doctor models, drawn from a seed. */

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const APPS = ["web", "db", "cache"];
const ZONES = ["a", "b", "c"];
export const NAMESPACES = ["default", "other"];
export const DRIVER = "disk.example.com";

/** Every node has this label. */
const WHOLE = "example.com/cluster";

export function drawNode(dice: Dice): NodeType {
  const labels = {
    [WHOLE]: "one",
    [ZONE]: dice.oneOf(ZONES),
    rack: dice.maybe(70, dice.oneOf(["1", "2", "3"])),
    disk: dice.maybe(50, "ssd"),
  };
  const allocatable = {
    pods: dice.oneOf(["2", "10", "10"]),
    cpu: dice.oneOf(["1", "2", "4"]),
    memory: dice.oneOf(["2Gi", "8Gi"]),
    "ephemeral-storage": dice.oneOf(["10Gi", "100Gi"]),
    "example.com/gpu": dice.maybe(40, dice.oneOf(["1", "2"])),
  };
  const taint = {
    key: "team",
    value: dice.oneOf(["red", "blue"]),
    effect: dice.oneOf(["NoSchedule", "PreferNoSchedule"]),
  };
  return { name: "drawn", price: 1, labels, allocatable, taints: dice.percent(30) ? [taint] : [] };
}

function podTerm(dice: Dice): object {
  const labelSelector = dice.oneOf([
    { matchLabels: { app: dice.oneOf(APPS) } },
    { matchExpressions: [{ key: "app", operator: dice.oneOf(["In", "NotIn"]), values: [dice.oneOf(APPS)] }] },
  ]);
  const scope = dice.oneOf([
    {},
    {},
    { namespaces: NAMESPACES },
    { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "other" } } },
  ]);
  return { labelSelector, topologyKey: dice.oneOf([HOSTNAME, ZONE, "rack"]), ...scope };
}

function container(dice: Dice, name: string, percent: number): object {
  const gpu = dice.maybe(percent / 2, "1");
  const requests = {
    cpu: dice.maybe(percent, dice.oneOf(["300m", "900m", "2"])),
    memory: dice.maybe(percent, dice.oneOf(["512Mi", "1500Mi", "4Gi"])),
    "ephemeral-storage": dice.maybe(percent / 2, dice.oneOf(["6Gi", "50Gi"])),
  };
  const port = {
    containerPort: 80,
    hostPort: 8080,
    protocol: dice.oneOf(["TCP", "TCP", "UDP"]),
    hostIP: dice.maybe(40, dice.oneOf(["10.0.0.1", "10.0.0.2"])),
  };
  return {
    name,
    image: "pause",
    resources: { requests, limits: { "example.com/gpu": gpu } },
    ports: name === "main" && dice.percent(25) ? [port] : [],
  };
}

function labelled(made: Manifest, labels: object): Manifest {
  return { ...made, metadata: { ...made.metadata, labels } } as Manifest;
}

export function drawNeighbour(dice: Dice, name: string, nodeName: string): Manifest {
  const spec = {
    nodeName,
    containers: [{ ...container(dice, "main", 0), resources: { requests: { cpu: "400m", memory: "700Mi" } } }],
  };
  return labelled(pod(name, { namespace: dice.oneOf(NAMESPACES), spec }), { app: dice.oneOf(APPS) });
}

/** It keeps every probe off every node, by the last of the scheduler's filters. So no probe is ever bound. */
export function sentinel(nodeName: string): Manifest {
  const term = { labelSelector: { matchLabels: { probe: "yes" } }, topologyKey: WHOLE, namespaces: NAMESPACES };
  return pod("sentinel", { spec: { nodeName, affinity: { podAntiAffinity: { [REQUIRED]: [term] } } } });
}

/** A bound volume in each zone. */
export const ZONAL_VOLUMES: Manifest[] = ZONES.flatMap((zone) => {
  const [name, size] = [`in-${zone}`, { storage: "1Gi" }];
  const common = { storageClassName: "", accessModes: ["ReadWriteMany"] };
  const nodeAffinity = {
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key: ZONE, operator: "In", values: [zone] }] }] },
  };
  const spec = { ...common, capacity: size, nodeAffinity, csi: { driver: DRIVER, volumeHandle: name } };
  return [
    { apiVersion: "v1", kind: "PersistentVolume", metadata: { name }, spec },
    {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      metadata: { name, namespace: "default" },
      spec: { ...common, volumeName: name, resources: { requests: size } },
    },
  ];
});

export function drawProbe(dice: Dice, name: string): Manifest {
  const [namespace, app] = [dice.oneOf(NAMESPACES), dice.oneOf(APPS)];
  const expression = () =>
    dice.oneOf([
      { key: ZONE, operator: dice.oneOf(["In", "NotIn"]), values: [dice.oneOf(ZONES)] },
      { key: "disk", operator: dice.oneOf(["Exists", "DoesNotExist"]) },
      { key: "rack", operator: dice.oneOf(["Gt", "Lt"]), values: ["2"] },
    ]);
  const some = <T>(draw: () => T): T[] => Array.from({ length: dice.between(1, 2) }, draw);
  const spread = {
    maxSkew: 1,
    topologyKey: dice.oneOf([HOSTNAME, ZONE, "rack"]),
    whenUnsatisfiable: "DoNotSchedule",
    labelSelector: { matchLabels: { app: dice.oneOf([app, app, "web"]) } },
    minDomains: dice.maybe(25, 4),
    nodeAffinityPolicy: dice.maybe(25, "Ignore"),
    nodeTaintsPolicy: dice.maybe(25, "Honor"),
  };
  const spec = {
    containers: [container(dice, "main", 25)],
    initContainers: dice.maybe(20, [{ ...container(dice, "init", 50), restartPolicy: dice.maybe(50, "Always") }]),
    nodeSelector: dice.maybe(15, { disk: "ssd" }),
    tolerations: dice.maybe(50, [
      dice.oneOf([
        { key: "team", operator: "Exists" },
        { key: "team", value: "red" },
      ]),
    ]),
    affinity: {
      nodeAffinity: dice.maybe(20, {
        [REQUIRED]: { nodeSelectorTerms: some(() => ({ matchExpressions: some(expression) })) },
      }),
      podAffinity: dice.maybe(25, { [REQUIRED]: some(() => podTerm(dice)) }),
      podAntiAffinity: dice.maybe(25, { [REQUIRED]: some(() => podTerm(dice)) }),
    },
    topologySpreadConstraints: dice.maybe(40, [spread]),
  };
  const claims = namespace === "default" && dice.percent(30) ? some(() => `in-${dice.oneOf(ZONES)}`) : [];
  return labelled(pod(name, { namespace, claims: [...new Set(claims)], spec }), { app, probe: "yes" });
}
