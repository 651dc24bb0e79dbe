import { describe, expect, test } from "vitest";
import { renderJson } from "../../src/commands/doctor/json.ts";
import { examine } from "../../src/diagnose/examine.ts";
import { configSchema } from "../../src/engine/config.ts";
import { objections } from "../../src/engine/verdict.ts";
import { Input } from "../../src/input/input.ts";
import { check } from "../../src/repository/check.ts";
import { text } from "../support/doctor.ts";
import {
  ago,
  carrier,
  claim,
  daemonSet,
  disk,
  HOSTNAME,
  NOW,
  node,
  nodeClass,
  nodePool,
  pod,
  repels,
  storageClass,
  termsOf,
  world,
} from "../support/world.ts";

const SELECTED = "volume.kubernetes.io/selected-node";
const TYPE = "node.kubernetes.io/instance-type";

const LVM = "local.csi.openebs.io";
const ZFS = "zfs.csi.openebs.io";

const csiDriver = (name, storageCapacity) => ({
  apiVersion: "storage.k8s.io/v1",
  kind: "CSIDriver",
  metadata: { name },
  spec: { storageCapacity },
});
const thin = ({ provisioner = "topolvm.io", ...rest } = {}, name = "thin") => [
  storageClass(name, { provisioner, ...rest }),
  csiDriver(provisioner, provisioner !== "ebs.csi.aws.com"),
];
const declared = (size) =>
  storageClass("thin", { provisioner: "example.com", annotations: { "slotkeeper.io/size-per-node": size } });
const request = (storage, storageClassName = "thin") => ({ storageClassName, resources: { requests: { storage } } });
const host = (name = "a", options = {}) => [node(name, { pods: 20, ...options }), carrier(name)];

const capacity = (on, figures, storageClassName = "thin") => ({
  apiVersion: "storage.k8s.io/v1",
  kind: "CSIStorageCapacity",
  metadata: { name: `${storageClassName}-${on}`, namespace: "kube-system" },
  storageClassName,
  nodeTopology: { matchLabels: { [HOSTNAME]: on } },
  ...(typeof figures === "string" ? { capacity: figures } : figures),
});

/** A volume of class "thin" on node "a". With `asked`, a claim holds it. */
function made(name, storage, asked = undefined, on = "a") {
  const [volume] = disk(name, on, { storageClassName: "thin", takenBy: asked && name });
  volume.spec.capacity = { storage };
  return [volume, ...(asked ? [claim(name, { ...request(asked), volumeName: name })] : [])];
}

const selected = (name, storage, { className = "thin", ...spec } = {}) => [
  claim(name, request(storage, className), { annotations: { [SELECTED]: "a" } }),
  pod(name, { claims: [name], ...spec }),
];

/** Admits a pod with a claim of each size, and leaves it waiting. */
async function ask(cluster, name, ...sizes) {
  const claims = sizes.map((size, index) => claim(`${name}-${index}`, request(size)));
  cluster.add(claims);
  const verdict = await cluster.create(pod(name, { claims: claims.map(({ metadata }) => metadata.name) }));
  cluster.add(verdict.pod);
  return verdict;
}

async function isKeptOff(manifests, ...sizes) {
  const cluster = world(manifests);
  return repels((await ask(cluster, "new", ...sizes)).pod, cluster.markers("a"));
}

describe("a node has room for a claim of 20Gi, and none for 21Gi", () => {
  const annotated = (key) => host("a", { annotations: { [key]: String(20 * 2 ** 30) } });
  const staticClass = storageClass("thin");

  test.for([
    ["by its CSIStorageCapacity", [host(), thin(), capacity("a", "20Gi")]],
    ["of any driver", [host(), thin({ provisioner: "example.com" }), capacity("a", "20Gi")]],
    ["by maximumVolumeSize", [host(), thin(), capacity("a", { capacity: "90Gi", maximumVolumeSize: "20Gi" })]],
    ["by that alone", [host(), thin(), capacity("a", { maximumVolumeSize: "20Gi" })]],
    ["by that, where it is more", [host(), thin(), capacity("a", { capacity: "5Gi", maximumVolumeSize: "20Gi" })]],
    ["by TopoLVM's annotation", [annotated("capacity.topolvm.io/00default"), thin()]],
    [
      "by that of the class's device class",
      [annotated("capacity.topolvm.io/ssd"), thin({ parameters: { "topolvm.io/device-class": "ssd" } })],
    ],
    ["by the class's size, less its volumes", [host(), declared("100Gi"), made("old", "80Gi", "80Gi")]],
    ["less a claim that is being provisioned", [host(), thin(), capacity("a", "60Gi"), selected("other", "40Gi")]],
    [
      "less one of a class with the same volume group",
      [
        [host(), thin(), thin({ parameters: { "csi.storage.k8s.io/fstype": "xfs" } }, "xfs")],
        [capacity("a", "60Gi"), selected("other", "40Gi", { className: "xfs" })],
      ],
    ],
    ["less an expansion", [host(), thin(), capacity("a", "50Gi"), made("old", "10Gi", "40Gi")]],
    ["but not one that cannot fit", [host(), thin(), capacity("a", "20Gi"), made("old", "10Gi", "900Gi")]],
    ["nor a claim that cannot fit", [host(), thin(), capacity("a", "20Gi"), selected("other", "900Gi")]],
    ["nor one that no pod waits for", [host(), thin(), capacity("a", "20Gi"), selected("other", "9Gi")[0]]],
    [
      "nor one whose pod is gated",
      [host(), thin(), capacity("a", "20Gi"), selected("other", "9Gi", { schedulingGates: [{ name: "wait" }] })],
    ],
    [
      "nor one that has waited for over five minutes",
      [host(), thin(), capacity("a", "20Gi"), selected("other", "9Gi", { metadata: { creationTimestamp: ago(301) } })],
    ],
    ["by a volume that is made already", [host(), thin(), capacity("a", "1Gi"), made("spare", "20Gi")]],
    ["by its one free static disk", [host(), staticClass, made("small", "20Gi"), made("large", "90Gi", "90Gi")]],
  ])("%s", async ([, manifests]) => {
    expect([await isKeptOff(manifests, "20Gi"), await isKeptOff(manifests, "21Gi")]).toEqual([false, true]);
  });
});

test.for([
  ["together", [thin(), capacity("a", "50Gi")], ["25Gi", "25Gi"], ["30Gi", "30Gi"]],
  ["a disk each", [storageClass("thin"), made("s", "10Gi"), made("l", "50Gi")], ["50Gi", "5Gi"], ["20Gi", "20Gi"]],
])("several claims must fit %s", async ([, manifests, fitting, tooLarge]) => {
  expect(await isKeptOff([host(), manifests], ...fitting)).toBe(false);
  expect(await isKeptOff([host(), manifests], ...tooLarge)).toBe(true);
});

test.for([
  [LVM, { vgpattern: "^nvme" }, false],
  [LVM, { volgroup: "vg", thinProvision: "yes" }, false],
  [ZFS, { poolname: "p", thinprovision: "yes" }, false],
  [ZFS, { poolname: "p", fstype: "zfs" }, false],
  ["example.com", { "example.com/thin": "true" }, false],
  [LVM, { volgroup: "vg", thinProvision: "no" }, true],
  [ZFS, { poolname: "p", fstype: "zfs", thinprovision: "no" }, true],
  [ZFS, { poolname: "p", fstype: "ext4" }, true],
])("for %s with %j, whether claims are added up is %j", async ([provisioner, parameters, addsUp]) => {
  const manifests = [host(), thin({ provisioner, parameters }), capacity("a", "100Gi")];
  expect(await isKeptOff(manifests, "60Gi", "60Gi")).toBe(addsUp);
  expect(await isKeptOff([manifests, selected("other", "60Gi")], "60Gi")).toBe(addsUp);
  expect(await isKeptOff(manifests, "101Gi")).toBe(true);
});

test.for([
  ["has tracking off", [csiDriver(LVM, false)]],
  ["has no CSIDriver", []],
])("like the scheduler, it ignores the capacities of a driver that %s", async ([, driver]) => {
  for (const on of ["a", "gone"]) {
    const manifests = [host(), storageClass("thin", { provisioner: LVM }), driver, capacity(on, "1Gi")];
    expect(await isKeptOff(manifests, "5Gi")).toBe(false);
  }
});

describe("a CSIStorageCapacity outside kube-system", () => {
  const elsewhere = (object) => ({ ...object, metadata: { name: "other", namespace: "team" } });
  const zonal = { ...capacity("a", "1Gi"), nodeTopology: { matchLabels: { zone: "a" } } };
  const driver = daemonSet("lvm", { volumes: [{ name: "dev", hostPath: { path: "/dev" } }] }, { namespace: "team" });

  test.for([
    ["closes no node", [elsewhere(capacity("a", "1Gi"))], false],
    ["opens none", [capacity("a", "1Gi"), elsewhere(capacity("a", "90Gi"))], true],
    ["does not turn steering off", [capacity("a", "1Gi"), elsewhere(zonal)], true],
    ["counts beside the driver's DaemonSet", [elsewhere(capacity("a", "1Gi")), driver], true],
  ])("%s", async ([, manifests, keptOff]) => {
    expect(await isKeptOff([host(), thin(), manifests], "5Gi")).toBe(keptOff);
  });
});

test.for([
  ["no figure", []],
  ["a zero", [capacity("a", "0")]],
])("a node with %s is open while it is new, and closed after five minutes", async ([, figure]) => {
  const cluster = world([host("a", { creationTimestamp: ago(60) }), host("b"), thin(), capacity("b", "9Gi"), figure]);
  const { pod: waiting } = await ask(cluster, "new", "5Gi");
  expect(repels(waiting, cluster.markers("a"))).toBe(false);
  cluster.pass(241);
  expect(repels(waiting, cluster.markers("a"))).toBe(true);
});

test("no node is closed while nothing is published, as when the account may not read capacities", async () => {
  expect(await isKeptOff([host(), thin()], "5Gi")).toBe(false);
});

test.for([
  ["whose capacity is a zone's", [thin(), { ...capacity("a", "1Gi"), nodeTopology: { matchLabels: { zone: "a" } } }]],
  ["that binds at once", [thin({ volumeBindingMode: "Immediate" }), capacity("a", "1Gi")]],
  ["of EBS", [thin({ provisioner: "ebs.csi.aws.com" })]],
])("a class %s gives no term", async ([, manifests]) => {
  expect((await ask(world([host(), manifests]), "new", "5Gi")).patch).toEqual([]);
});

test.for(["100", "lots", "-5Gi"])("a size per node of %j is named in a warning, and ignored", async (size) => {
  const { findings, patch } = await ask(world([host(), declared(size)]), "new", "5Gi");
  expect([findings.map(({ message }) => message), patch]).toEqual([[expect.stringContaining(`"${size}"`)], []]);
});

test("a new node that is too small lets in the pod that it came for, and no later one", async () => {
  const cluster = world([host("a", { creationTimestamp: ago(5) }), thin(), capacity("a", "100Gi")]);
  const { pod: early } = await ask(cluster, "early", "500Gi");
  const { pod: late } = await ask(cluster, "late", "500Gi");
  cluster.add({ ...late, metadata: { ...late.metadata, creationTimestamp: ago(1) } });
  expect([early, late].map((each) => repels(each, cluster.markers("a")))).toEqual([false, true]);
});

test("the scheduler's choice of a node is refused once earlier choices have taken its bytes, for a minute", async () => {
  const cluster = world([host(), thin(), capacity("a", "100Gi")]);
  const choose = async (name) => {
    const oldObject = claim(`${name}-0`, request("30Gi"));
    const object = claim(`${name}-0`, request("30Gi"), { annotations: { [SELECTED]: "a" } });
    const update = { phase: "validate", operation: "UPDATE", group: "", kind: "PersistentVolumeClaim" };
    return objections(await cluster.engine.review({ ...update, object, oldObject }))[0]?.message;
  };
  const [{ pod: first }, { pod: second }] = [
    await ask(cluster, "first", "30Gi", "30Gi"),
    await ask(cluster, "second", "30Gi", "30Gi"),
  ];
  expect(await choose("first")).toBeUndefined();
  expect(await choose("second")).toBe(
    'Node "a" has 40Gi free (100Gi - 60Gi being provisioned), and the pod needs 60Gi (30Gi + 30Gi) of StorageClass "thin".',
  );
  expect([first, second].map((each) => repels(each, cluster.markers("a")))).toEqual([false, true]);

  cluster.add(capacity("a", "40Gi"));
  const answers = [];
  for (let tries = 0; tries < 6; tries++) {
    cluster.pass(10);
    answers.push(await choose("second"));
  }
  expect(answers.map(Boolean)).toEqual([true, true, true, true, true, false]);
});

describe("in a pool of types with no disk, 110Gi and 441Gi", () => {
  const pool = nodePool(["m6i.large", "m6id.large", "m6id.2xlarge"]);
  const shown = (gibibytes) => [host("a", { labels: { [TYPE]: "m6id.large" } }), capacity("a", gibibytes)];
  const dataVolume = { blockDeviceMappings: [{ deviceName: "/dev/xvda" }, { deviceName: "/dev/xvdb" }] };
  const excludedBy = ({ spec }) =>
    spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0]
      .values;

  test.for([
    ["50Gi excludes the first", [nodeClass(), thin()], "50Gi", ["m6i.large"]],
    ["200Gi excludes two", [nodeClass(), thin()], "200Gi", ["m6i.large", "m6id.large"]],
    ["so does a static disk", [nodeClass(), storageClass("thin")], "200Gi", ["m6i.large", "m6id.large"]],
    ["none is excluded where nodes get an EBS volume", [nodeClass(dataVolume), thin()], "200Gi", undefined],
    ["nor where a node shows more than its disk", [nodeClass(), thin(), shown("900Gi")], "200Gi", undefined],
    [
      "nor for a thin class",
      [nodeClass(), thin({ provisioner: LVM, parameters: { thinProvision: "yes" } })],
      "200Gi",
      undefined,
    ],
    ["nor where the pool's class is unknown", [thin()], "200Gi", undefined],
    ["nor for a size that the class states", [nodeClass(), declared("300Gi")], "200Gi", undefined],
  ])("%s", async ([, manifests, size, excluded]) => {
    expect(excludedBy((await ask(world([pool, manifests]), "new", size)).pod)).toEqual(excluded);
  });

  test.for([
    ["keeps its term while that is only presumed", [thin()], 1],
    ["gets no term once a node has shown it", [thin(), shown("100Gi")], 0],
    ["nor with the instance-store driver", [thin({ provisioner: "lis.csi.aws.com" })], 0],
    ["nor above the size that the class states", [declared("300Gi")], 0],
  ])("a claim that fits no type is warned, and %s", async ([, manifests, terms]) => {
    const { findings, pod: stored } = await ask(world([pool, nodeClass(), manifests]), "new", "1Ti");
    expect(findings.find(({ code }) => code === "no-type-fits")?.message).toMatch(/1Ti .*(441\.4Gi|300Gi)\.$/);
    expect(termsOf(stored)).toHaveLength(terms);
  });

  test.for([
    ["with its pod", [pod("db", { claims: ["data"] })]],
    ["alone", []],
  ])("check warns once of such a claim %s", async ([, more]) => {
    const input = new Input();
    const manifests = [
      pool,
      nodeClass(),
      ...thin(),
      claim("data", request("1Ti")),
      claim("ok", request("9Gi")),
      ...more,
    ];
    input.addText("all.json", JSON.stringify(manifests));
    const { results, problems } = await check(input, configSchema.parse({}));
    const findings = [...results.flatMap((each) => each.findings), ...problems];
    expect(findings.filter(({ code }) => code === "no-type-fits").map(({ level }) => level)).toEqual(["warned"]);
  });
});

describe("doctor", () => {
  function report(...manifests) {
    const waiting = [
      claim("data", request("80Gi")),
      pod("db", { claims: ["data"], metadata: { creationTimestamp: ago(99) } }),
    ];
    const { cluster, engine } = world([host(), waiting, manifests]);
    return JSON.parse(renderJson(examine({ cluster, config: engine.config, now: NOW })));
  }

  test("explains storage that is used up, and shows what each node has", () => {
    const { stuckPods, nodes } = report(thin(), capacity("a", "20Gi"), made("old", "80Gi", "80Gi"));
    expect(stuckPods).toMatchObject([
      { cause: "no-local-storage", message: expect.stringMatching(/80Gi .* 20Gi free \(100Gi - 80Gi used\)/) },
    ]);
    expect(nodes[0].storage).toMatchObject([
      { storageClass: "thin", usedBytes: 80 * 2 ** 30, freeBytes: 20 * 2 ** 30 },
    ]);
  });

  test("lists every resource of a node's ledger, and a static class once", () => {
    const counted = storageClass("counted", {
      provisioner: "example.com",
      annotations: { "slotkeeper.io/volumes-per-node": "3" },
    });
    const { cluster, engine } = world([host(), counted, storageClass("thin"), made("small", "50Gi")]);
    const examined = examine({ cluster, config: engine.config, now: NOW });
    expect(JSON.parse(renderJson(examined)).nodes[0].resources).toEqual([
      { name: "cpu", free: 4000 },
      { name: "memory", free: 8 * 2 ** 30 },
      { name: "disks/counted", free: 3 },
      { name: "disks/thin", free: 1 },
      { name: "bytes/thin", free: 50 * 2 ** 30 },
    ]);
    const lines = (all) => text(examined, all).match(/^ {2}a[,:].*/gm);
    const ofClasses = ["  a, class counted: 3 free disks", "  a, class thin: 1 free disk (50Gi)"];
    expect(lines(false)).toEqual(ofClasses);
    expect(lines(true)).toEqual(["  a: 4000m CPU free (4000m)", "  a: 8192Mi memory free (8192Mi)", ...ofClasses]);
  });

  test("explains a free disk that is too small", () => {
    const [stuck] = report(storageClass("thin"), made("small", "50Gi")).stuckPods;
    expect([stuck.cause, stuck.message]).toEqual([
      "no-free-disk",
      expect.stringMatching(/80Gi .* 1 free disk \(50Gi\)/),
    ]);
  });

  test("blames no storage where some node has enough, or is too new to say", () => {
    const tight = [thin(), capacity("a", "20Gi")];
    expect(report(tight, host("b"), capacity("b", "80Gi")).stuckPods).toEqual([]);
    expect(report(tight, host("b", { creationTimestamp: ago(200) })).stuckPods).toEqual([]);
  });
});
