import { copyFileSync, cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { V1PolicyRule } from "@kubernetes/client-node";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { MANIFESTS, plainFiles } from "../../scripts/manifests/generate.ts";
import { KINDS } from "../../src/objects/kinds.ts";
import { RULES } from "../../src/rules/index.ts";
import { webhookConfigurations } from "../../src/server/webhooks.ts";
import { ROOT } from "../support/build.ts";
import { CHART, IMAGE, render } from "../support/cluster/chart.ts";

const search = inject("controlPlane");
const binary = "binaries" in search ? search.binaries.helm : undefined;

async function grants(values: object, name = "slotkeeper") {
  const roles = (await render(binary, values)).filter(
    ({ kind, metadata }) => kind?.endsWith("Role") && metadata?.name === name,
  );
  return roles
    .flatMap(({ rules }) => (rules ?? []) as V1PolicyRule[])
    .flatMap(({ apiGroups, resources = [], verbs }) =>
      resources.flatMap((resource) => verbs.map((verb) => `${verb} ${apiGroups}/${resource}`)),
    );
}

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "slotkeeper-chart-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

const WITH_HOOKS = { flags: [] };
const ofKind = (objects, wanted: string) => objects.filter(({ kind }) => kind === wanted);
const podsOf = (objects) => objects.flatMap(({ spec }) => spec?.template ?? []);
const PEERS = [{ ipBlock: { cidr: "10.0.0.0/28" } }];
const EVERY_OBJECT = {
  tls: { source: "cert-manager" },
  networkPolicy: { enabled: true, webhookFrom: PEERS, metricsFrom: PEERS },
  serviceMonitor: { enabled: true },
  prometheusRule: { enabled: true },
  dashboard: { enabled: true },
};

describe.skipIf(!binary && process.env.CI !== "true")("the chart", () => {
  test("renders the plain YAML as it is committed; if not, run `npm run manifests`", () => {
    for (const [path, content] of Object.entries(plainFiles(binary ?? "helm"))) {
      expect(readFileSync(join(MANIFESTS, path), "utf8")).toBe(content);
    }
  });

  test("renders the server's own webhooks, without a caBundle and without its own namespace", async () => {
    const objects = await render(binary, { webhooks: { excludedNamespaces: ["ci"] } });
    expect(objects.filter(({ kind }) => kind?.endsWith("WebhookConfiguration"))).toEqual(
      webhookConfigurations({
        clientConfig: (path) => ({ service: { name: "slotkeeper", namespace: "ops", port: 443, path } }),
        excludedNamespaces: ["ops", "ci"],
      }),
    );
  });

  test.for(RULES)("lets $name alone read its kinds and no others", async ({ name, reads }) => {
    const granted = await grants({ config: { mode: "off", rules: { [name]: "warn" } } });
    const expected = [...new Set(reads)].flatMap((kind) =>
      ["get", "list", "watch"].map((verb) => `${verb} ${KINDS[kind].group}/${KINDS[kind].plural}`),
    );
    const reading = granted.filter((each) => /^(get|list|watch) /.test(each) && !/leases|secrets|webhook/.test(each));
    expect(reading.sort()).toEqual(expected.sort());
  });

  const [PODS, NODES] = ["patch /pods", "patch /nodes"];
  const [MOVE, RELEASE] = ["delete /pods", "delete /persistentvolumeclaims"];
  const FORECASTS = ["create /pods", "delete /pods", "patch /pods/status"];
  const stranded = { evict: true };
  const unconfined = { admissionPolicy: { enabled: false } };
  test.for([
    [{}, [PODS, NODES, RELEASE, MOVE, ...FORECASTS]],
    [{ config: { stranded: { evict: false } } }, [PODS, NODES, RELEASE, ...FORECASTS]],
    [{ config: { launchAhead: false } }, [PODS, NODES, RELEASE, MOVE]],
    [unconfined, [PODS, NODES, RELEASE]],
    [{ ...unconfined, config: { stranded, launchAhead: true } }, [PODS, NODES, RELEASE, MOVE, ...FORECASTS]],
    [{ warnOnly: true, config: { launchAhead: true } }, []],
    [{ config: { nodeSelector: { pool: "canary" } } }, [PODS, NODES, MOVE, ...FORECASTS.slice(0, 2)]],
    [{ warnOnly: true, config: { stranded, rules: { "lost-disks": "enforce" } } }, []],
    [{ config: { stranded, mode: "off", rules: { "max-pods": "enforce", "lost-disks": "warn" } } }, []],
    [{ config: { stranded, mode: "off", rules: { "local-disks": "enforce" } } }, [PODS]],
    [{ config: { mode: "off", rules: { "node-readiness": "warn" } } }, []],
    [{ config: { mode: "warn", rules: { "node-readiness": "enforce" } } }, [NODES]],
  ] as const)("with %j grants the writes %j", async ([values, writes]) => {
    const granted = (await grants(values)).filter((each) => /^(?!get|list|watch)\w+ \/(pods|nodes|pers)/.test(each));
    expect(granted.toSorted()).toEqual(writes.toSorted());
  });

  test.for([{}, { warnOnly: true }, { config: { mode: "off", volumeLimits: false } }])(
    "with %j grants the rights to remove every mark",
    async (values) => {
      const removals = ["/pods", "/nodes", "storage.k8s.io/csinodes"].flatMap((kind) => [
        `list ${kind}`,
        `patch ${kind}`,
      ]);
      expect(await grants(values, "slotkeeper-removal")).toEqual(expect.arrayContaining([...removals, "delete /pods"]));
    },
  );

  test("lets Helm keep the rights to remove marks only if the hook is there to delete them", async () => {
    const kept = async (enabled: boolean) =>
      (await render(binary, { cleanupHook: { enabled } })).filter(
        ({ metadata }) => metadata?.annotations?.["helm.sh/resource-policy"],
      );
    expect([(await kept(true)).length, await kept(false)]).toEqual([4, []]);
  });

  test("has a watchdog that reads no config, prefers another node, and is selected by nothing of the server's", async () => {
    const own = { weight: 1, podAffinityTerm: { topologyKey: "zone" } };
    const podAntiAffinity = {
      preferredDuringSchedulingIgnoredDuringExecution: [own],
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: "host" }],
    };
    const objects = await render(binary, { ...EVERY_OBJECT, affinity: { podAntiAffinity } });
    const [server, watchdog] = podsOf(objects);
    expect(server.spec.affinity).toEqual({ podAntiAffinity });
    expect(watchdog.spec.volumes).toBeUndefined();
    const apart = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: server.metadata.labels } };
    expect(watchdog.spec.affinity.podAntiAffinity).toEqual({
      preferredDuringSchedulingIgnoredDuringExecution: [own, { weight: 100, podAffinityTerm: apart }],
    });
    const selecting = objects.filter(({ kind, spec }) => {
      const selector = spec?.podSelector ?? (kind !== "ServiceMonitor" && spec?.selector);
      return (
        selector &&
        Object.entries(selector.matchLabels ?? selector).every(
          ([key, value]) => watchdog.metadata.labels[key] === value,
        )
      );
    });
    expect(selecting.map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual([
      "NetworkPolicy slotkeeper-watchdog",
      "Deployment slotkeeper-watchdog",
    ]);
    const without = await render(binary, { ...EVERY_OBJECT, watchdog: { enabled: false } });
    expect(JSON.stringify(without.filter(({ kind }) => kind !== "ValidatingAdmissionPolicy"))).not.toContain(
      "slotkeeper-watchdog",
    );
  });

  test("grants no access to Secrets or webhooks when another issues the certificate", async () => {
    expect((await grants({ tls: { source: "cert-manager" } })).join()).not.toMatch(/secrets|webhook/);
  });

  test("with warnOnly enforces nothing, leaves off what is off, and rolls the pods", async () => {
    const config = { rules: { "max-pods": "enforce", "lost-disks": "off" } };
    const [before, after] = await Promise.all([false, true].map((warnOnly) => render(binary, { warnOnly, config })));
    const data = after?.find(({ kind }) => kind === "ConfigMap")?.data as Record<string, string>;
    expect(parse(data["config.yaml"] ?? "")).toMatchObject({
      mode: "warn",
      rules: { "max-pods": "warn", "lost-disks": "off" },
    });
    const [old, rolled] = [before, after].map((objects) => objects?.find(({ kind }) => kind === "Deployment")?.spec);
    expect(rolled).not.toEqual(old);
  });

  test.for(["0.1.0/values.yaml", "values-without-watchdog.yaml"])(
    "renders the same from %s, as `helm upgrade --reuse-values` gives it",
    async (file) => {
      const chart = scratch();
      cpSync(CHART, chart, { recursive: true });
      copyFileSync(join(ROOT, "test/fixtures", file), join(chart, "values.yaml"));
      const someNew = {
        serviceAccount: { name: "own" },
        admissionPolicy: { mutatedKeys: ["a"] },
        rbac: { keepRemovalRights: true },
      };
      for (const values of [{}, { ...EVERY_OBJECT, ...someNew }]) {
        const reused = await render(binary, values, { chart, flags: [] });
        expect(reused).toEqual(await render(binary, values, WITH_HOOKS));
      }
    },
  );

  test("is a subchart that takes globals, and renders nothing when it is not enabled", async () => {
    const chart = scratch();
    cpSync(CHART, join(chart, "charts/slotkeeper"), { recursive: true });
    const dependencies = [{ name: "slotkeeper", version: "*", alias: "slots" }];
    writeFileSync(
      join(chart, "Chart.yaml"),
      JSON.stringify({ apiVersion: "v2", name: "all", version: "1.0.0", dependencies }),
    );
    const inParent = (enabled: boolean) =>
      render(
        binary,
        { global: { team: "a" }, slots: { ...EVERY_OBJECT, enabled, ...(enabled && { image: IMAGE }) } },
        { chart, flags: [] },
      );
    expect(await inParent(true)).toEqual(await render(binary, EVERY_OBJECT, WITH_HOOKS));
    expect(await inParent(false)).toEqual([]);
  });

  test.for([
    ["1.29.9-eks-1", {}, false],
    ["1.30.0-eks-1", {}, true],
    ["1.34.0", { admissionPolicy: { enabled: false } }, false],
  ] as const)("on Kubernetes %s with %j has admission policies: %s", async ([version, values, has]) => {
    const objects = await render(binary, values, { flags: ["--kube-version", version] });
    expect(objects.some(({ kind }) => kind?.startsWith("ValidatingAdmissionPolicy"))).toBe(has);
  });

  test("puts commonLabels on every object and pod, and changes no selector", async () => {
    const commonLabels = { team: "platform", "app.kubernetes.io/name": "other" };
    const objects = await render(binary, { ...EVERY_OBJECT, commonLabels }, WITH_HOOKS);
    for (const { metadata } of [...objects, ...podsOf(objects)])
      expect(metadata.labels, metadata.name).toMatchObject({
        team: "platform",
        "app.kubernetes.io/name": "slotkeeper",
      });
    expect(JSON.stringify(objects.map(({ spec }) => [spec?.selector, spec?.podSelector]))).not.toContain("platform");
  });

  test("runs as, binds and confines the account that is named, and creates only what it is asked to", async () => {
    const annotations = { owner: "platform" };
    const named = await render(binary, { serviceAccount: { name: "own", annotations } });
    const WATCHDOG = "slotkeeper-watchdog";
    expect(ofKind(named, "ServiceAccount")).toMatchObject([
      { metadata: { name: "own", annotations } },
      { metadata: { name: WATCHDOG } },
    ]);
    expect(podsOf(named).map(({ spec }) => spec.serviceAccountName)).toEqual(["own", WATCHDOG]);
    expect(new Set(named.flatMap(({ subjects }) => subjects ?? []).map(({ name }) => name))).toEqual(
      new Set(["own", WATCHDOG]),
    );
    for (const { spec } of ofKind(named, "ValidatingAdmissionPolicy"))
      expect(spec.matchConditions[0].expression).toContain('"system:serviceaccount:ops:own"');

    const bare = await render(binary, { serviceAccount: { create: false }, rbac: { create: false } }, WITH_HOOKS);
    expect(bare.filter(({ kind = "" }) => /Role|Account/.test(kind))).toMatchObject([
      { kind: "ServiceAccount", metadata: { name: WATCHDOG } },
      { kind: "ServiceAccount", metadata: { name: "slotkeeper-cleanup" } },
    ]);
  });

  test("lays security contexts over its own, field by field", async () => {
    const podSecurityContext = { runAsUser: null, runAsGroup: 0, fsGroup: 7 };
    const values = { podSecurityContext, securityContext: { readOnlyRootFilesystem: false } };
    const pods = podsOf(await render(binary, values, WITH_HOOKS));
    const contexts = [
      { runAsNonRoot: true, runAsGroup: 0, fsGroup: 7, seccompProfile: { type: "RuntimeDefault" } },
      { allowPrivilegeEscalation: false, readOnlyRootFilesystem: false, capabilities: { drop: ["ALL"] } },
    ];
    expect(pods.map(({ spec }) => [spec.securityContext, spec.containers[0].securityContext])).toEqual([
      contexts,
      contexts,
      contexts,
    ]);
  });

  test("selects namespaces for pods and bindings, and objects only for pods", async () => {
    const [matchLabels, expression] = [{ slotkeeper: "on" }, { key: "tier", operator: "Exists" }];
    const selector = { matchLabels, matchExpressions: [expression] };
    const objects = await render(binary, { webhooks: { namespaceSelector: selector, objectSelector: selector } });
    const notOwn = { key: "kubernetes.io/metadata.name", operator: "NotIn", values: ["ops"] };
    const namespaces = { matchLabels, matchExpressions: [notOwn, expression] };
    const webhooks = objects.flatMap((each) => each.webhooks ?? []);
    expect(webhooks.map((each) => [each.name, each.namespaceSelector, each.objectSelector])).toEqual([
      ["pods.slotkeeper.io", namespaces, selector],
      ["reach.slotkeeper.io", undefined, { matchLabels: { "slotkeeper.io/reach": "mutate" } }],
      ["bindings.slotkeeper.io", namespaces, undefined],
      ["karpenter.slotkeeper.io", undefined, undefined],
      ["claims.slotkeeper.io", namespaces, undefined],
      ["daemonsets.slotkeeper.io", namespaces, undefined],
      ["reach.slotkeeper.io", undefined, { matchLabels: { "slotkeeper.io/reach": "validate" } }],
    ]);
  });

  test("has a NetworkPolicy that admits only the peers named, and limits egress", async () => {
    const extraEgress = [{ ports: [{ port: 15012 }] }];
    const networkPolicy = { enabled: true, webhookFrom: PEERS, apiServerTo: PEERS, apiServerPorts: [443], extraEgress };
    const [{ spec }, watchdog] = ofKind(await render(binary, { networkPolicy }), "NetworkPolicy");
    const replicas = { podSelector: spec.podSelector };
    expect(spec.policyTypes).toEqual(["Ingress", "Egress"]);
    expect(spec.ingress).toEqual([{ ports: [{ port: 9443 }], from: [...PEERS, replicas] }]);
    expect(spec.egress).toEqual([
      { ports: [{ port: 9443 }], to: [replicas] },
      { ports: [{ port: 443 }], to: PEERS },
      { ports: ["UDP", "TCP"].map((protocol) => ({ port: 53, protocol })) },
      ...extraEgress,
    ]);
    expect([watchdog.spec.ingress, watchdog.spec.egress]).toEqual([undefined, spec.egress.slice(1)]);
  });

  test.for([
    [{ networkPolicy: { enabled: true } }, /needs networkPolicy.webhookFrom/],
    [{ ...EVERY_OBJECT, networkPolicy: { enabled: true, webhookFrom: PEERS } }, /needs networkPolicy.metricsFrom/],
    [{ serviceAccount: { name: "slotkeeper-cleanup" } }, /must not be slotkeeper-cleanup/],
    [{ serviceAccount: { name: "slotkeeper-watchdog" } }, /must not be slotkeeper-watchdog/],
    [{ webhooks: { namespaceSelector: { team: "a" } } }, /team/],
    [{ image: {} }, /image.repository must name/],
    [{ image: { repository: "REGISTRY/slotkeeper" } }, /image.repository must name/],
    [{ replica: 3 }, /replica/],
    [{ config: { rules: { "max-pod": "warn" } } }, /max-pod/],
    [{ config: { mode: "audit" } }, /mode/],
    [{ tls: { source: "secret", caBundle: "PEM" } }, /needs tls.secretName/],
    [{ tls: { source: "secret", secretName: "mine" } }, /needs tls.caBundle/],
    [{ tls: { source: "secret", secretName: "slotkeeper-tls", caBundle: "PEM" } }, /must not be slotkeeper-tls/],
    [{ tls: { secretName: "mine" } }, /need tls.source=secret/],
    [{ serviceMonitor: { enabled: true }, config: { metrics: { port: 0 } } }, /needs config.metrics.port/],
  ] as const)("rejects %j and names the cause", async ([values, cause]) => {
    await expect(render(binary, values)).rejects.toThrow(cause);
  });
});
