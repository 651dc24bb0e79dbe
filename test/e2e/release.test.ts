import { dirname, join } from "node:path";
import { expect } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { helm, IMAGE, restrictedNamespace } from "../support/cluster/chart.ts";
import { run, succeeded } from "../support/cluster/processes.ts";
import { test } from "../support/cluster/vitest.ts";
import { copySources, release } from "../support/release.ts";

// Pods are created only in the namespace that the webhooks skip, so the API server never dials the Service's address.
test("a release's chart and install.yaml install, and the notes' off switch works as printed", async ({ cluster }) => {
  const { plane } = cluster;
  const { binaries, kubeconfig } = plane;
  const source = join(plane.folder, "source");
  copySources(source);
  succeeded("npm run release", await release(source, binaries.helm));
  const chart = join(source, `release/slotkeeper-chart-${manifest.version}.tgz`);
  const image = `${IMAGE.repository}:${manifest.version}`;

  const inNamespace = (args: string[], values?: object) =>
    helm(binaries.helm, [...args, "--namespace", "slotkeeper"], values, kubeconfig);
  async function state() {
    const kinds = "deployments,mutatingwebhookconfigurations,validatingwebhookconfigurations";
    const { stdout } = succeeded("kubectl", await plane.kubectl(["get", kinds, "-n", "slotkeeper", "-o", "json"]));
    return JSON.parse(stdout).items.map(({ kind, metadata, spec }) =>
      spec ? `${spec.replicas} ${metadata.name} ${spec.template.spec.containers[0].image}` : kind,
    );
  }
  async function followNotes(values: object) {
    const { stdout } = succeeded("helm", await inNamespace(["upgrade", "--install", "release", chart], values));
    const script = stdout.match(/^ {2}(kubectl|helm) .+/gm).join("\n");
    const PATH = [dirname(binaries.kubectl), dirname(binaries.helm), process.env.PATH].join(":");
    const env = { PATH, KUBECONFIG: kubeconfig, KUBECACHEDIR: join(plane.folder, "kubectl") };
    return async () => succeeded(script, await run("sh", ["-ec", script.replace("CHART", chart)], { env }));
  }
  const [server, watchdog] = [`2 slotkeeper ${image}`, `1 slotkeeper-watchdog ${image}`];
  const webhooks = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

  await restrictedNamespace(plane, "slotkeeper");
  expect(await inNamespace(["install", "release", chart])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("image.repository must name"),
  });

  // Without a watchdog, the replicas must stay to lift the marks.
  const warnOnly = await followNotes({ watchdog: { enabled: false } });
  expect(await state()).toEqual([server, ...webhooks]);
  await warnOnly();
  expect(await state()).toEqual([server]);
  expect((await cluster.api.get("/api/v1/namespaces/slotkeeper/configmaps/slotkeeper")).data["config.yaml"]).toContain(
    "mode: warn",
  );

  const scaleDown = await followNotes({});
  expect(await state()).toEqual([server, watchdog, ...webhooks]);
  await scaleDown();
  expect(await state()).toEqual([`0 slotkeeper ${image}`, watchdog]);
  await followNotes({});
  expect(await state()).toEqual([server, watchdog, ...webhooks]);

  succeeded("helm uninstall", await inNamespace(["uninstall", "release", "--no-hooks"]));
  succeeded("kubectl apply", await plane.kubectl(["apply", "-f", join(source, "release/install.yaml")]));
  expect(await state()).toEqual([server, watchdog, ...webhooks]);
});
