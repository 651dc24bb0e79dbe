import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test as base, expect, inject } from "vitest";
import { parse } from "yaml";
import { CHART, render } from "../support/cluster/chart.ts";
import { run } from "../support/cluster/processes.ts";
import { findPromtool } from "../support/promtool.ts";

const RULE_FILE = join(CHART, "files/alerts.yaml");
const { groups } = parse(readFileSync(RULE_FILE, "utf8"));

const test = base.extend({
  /** Runs a command of promtool's on a file with this content, and expects it to succeed. */
  promtool: async ({ skip }, use) => {
    const binary = await findPromtool();
    if (!binary && process.env.CI === "true") throw new Error("With CI=true this test must run. Put promtool on PATH.");
    if (!binary) return skip("no promtool on PATH");
    const folder = mkdtempSync(join(tmpdir(), "slotkeeper-alerts-"));
    await use(async (command: string, content: object) => {
      writeFileSync(join(folder, "input.yaml"), JSON.stringify(content));
      const { code, stdout, stderr } = await run(binary, [command, "rules", join(folder, "input.yaml")]);
      expect(code, stdout + stderr).toBe(0);
      return stdout;
    });
    rmSync(folder, { recursive: true });
  },
});

const holder = (instance: string) => `slotkeeper_lease_holder{instance="${instance}"}`;
const failedOpen = (name: string) => `apiserver_admission_webhook_fail_open_count{name="${name}"}`;
const relayed = (outcome: string) => `slotkeeper_relayed_bindings_total{outcome="${outcome}"}`;
const bucket = (le: string) => `slotkeeper_review_duration_seconds_bucket{le="${le}"}`;
const [STALE, FAIL_OPENS] = ['slotkeeper_cache_stale{instance="a"}', 'slotkeeper_fail_opens_total{cause="error"}'];
const STRANDED = 'slotkeeper_stranded_pods{cause="lost-disk"}';
const EXPIRY = 'slotkeeper_certificate_expiry_timestamp_seconds{instance="a"}';
const UNREACHED = 'slotkeeper_unreached_webhooks{cause="timed-out"}';
const ofLimits = (name: string) => `slotkeeper_${name}{kind="limit"}`;
const DAY = 86_400;

/** A sample each minute for an hour, in promtool's notation. */
const steady = (value: number) => `${value}+0x60`;
const RISING = "0+60x60";

const HEALTHY = {
  [holder("a")]: steady(1),
  [holder("b")]: steady(0),
  [failedOpen("pods.slotkeeper.io")]: steady(5),
  [failedOpen("other.example.com")]: RISING,
  [STALE]: steady(0),
  [UNREACHED]: steady(0),
  [FAIL_OPENS]: steady(5),
  [relayed("forwarded")]: RISING,
  [relayed("alone")]: steady(5),
  ...Object.fromEntries(["0.1", "0.5", "+Inf"].map((le) => [bucket(le), RISING])),
  [STRANDED]: steady(0),
  [ofLimits("pods_kept_off")]: steady(0),
  [ofLimits("failed_writes_total")]: steady(5),
  [ofLimits("writes_forbidden")]: steady(0),
  [EXPIRY]: steady(30 * DAY),
};

/** For each alert, how the series differ from healthy ones, its labels, and its summary after 45 minutes. */
const FAULTS = {
  SlotkeeperDown: [
    { [holder("a")]: undefined, [holder("b")]: undefined },
    { severity: "critical" },
    "No replica of slotkeeper is being scraped.",
  ],
  SlotkeeperUnreachable: [
    { [failedOpen("pods.slotkeeper.io")]: RISING },
    { severity: "critical", name: "pods.slotkeeper.io" },
    "The API server's calls to pods.slotkeeper.io fail, so writes pass unjudged.",
  ],
  SlotkeeperReachCheckFailing: [
    { [UNREACHED]: steady(2) },
    { severity: "critical", cause: "timed-out" },
    "The API server does not reach slotkeeper, so writes pass unjudged. Cause: timed-out.",
  ],
  SlotkeeperNoSingleHolder: [
    { [holder("a")]: steady(0) },
    { severity: "critical" },
    "0 replicas hold the Lease, where one should.",
  ],
  SlotkeeperOneReplica: [{ [holder("b")]: undefined }, {}, "slotkeeper has no standby replica."],
  SlotkeeperCacheStale: [
    { [STALE]: steady(1) },
    { instance: "a" },
    "a does not trust its cache, and allows everything.",
  ],
  SlotkeeperFailingOpen: [{ [FAIL_OPENS]: RISING }, { cause: "error" }, "Writes are allowed unchecked. Cause: error."],
  SlotkeeperHolderUnreachable: [
    { [relayed("alone")]: RISING },
    {},
    "A replica cannot forward bindings to the holder of the Lease.",
  ],
  SlotkeeperSlowReviews: [
    { [bucket("0.1")]: steady(0) },
    {},
    "The 99th percentile of reviews is 496ms. The API server waits 2 s.",
  ],
  SlotkeeperStrandedPods: [{ [STRANDED]: steady(3) }, { cause: "lost-disk" }, "3 pods cannot start. Cause: lost-disk."],
  SlotkeeperPodsKeptOff: [
    { [ofLimits("pods_kept_off")]: steady(3) },
    { kind: "limit" },
    "A limit keeps 3 pods Unschedulable, and no node has come for them.",
  ],
  SlotkeeperWritesFailing: [
    { [ofLimits("failed_writes_total")]: RISING },
    { kind: "limit" },
    "Writes of a limit keep failing.",
  ],
  SlotkeeperWritesForbidden: [
    { [ofLimits("writes_forbidden")]: steady(1) },
    { severity: "critical", kind: "limit" },
    "The leader may not set or remove a limit.",
  ],
  SlotkeeperCertificateExpiring: [
    { [EXPIRY]: steady(6 * DAY + 45 * 60) },
    {},
    "slotkeeper's certificate expires in 6d 0h 0m 0s.",
  ],
};

const ALERTS: string[] = groups[0].rules.map(({ alert }) => alert);

/** No alert fires after one minute, and only `firing` after 45. */
function unitTest(changes: object, firing: Record<string, object> = {}) {
  const input_series = Object.entries({ ...HEALTHY, ...changes }).flatMap(([series, values]) =>
    values ? { series, values } : [],
  );
  const alert_rule_test = ALERTS.flatMap((alertname) => [
    { alertname, eval_time: "1m", exp_alerts: [] },
    { alertname, eval_time: "45m", exp_alerts: firing[alertname] ? [firing[alertname]] : [] },
  ]);
  return { rule_files: [RULE_FILE], tests: [{ interval: "1m", input_series, alert_rule_test }] };
}

test("the PrometheusRule holds the rule file, and promtool accepts it", async ({ promtool, skip }) => {
  const search = inject("controlPlane");
  if ("missing" in search) return skip("no helm");
  const objects = await render(search.binaries.helm, { prometheusRule: { enabled: true } });
  const { spec } = objects.find(({ kind }) => kind === "PrometheusRule");
  expect(spec).toEqual({ groups });
  expect(await promtool("check", spec)).toContain(`${ALERTS.length} rules found`);
});

test("no alert fires for a healthy install", ({ promtool }) => promtool("test", unitTest({})));

test.for(ALERTS)("%s fires alone for its fault, and not at once", async (alert, { promtool }) => {
  const [changes, labels, summary] = FAULTS[alert];
  const expected = { exp_labels: { severity: "warning", ...labels }, exp_annotations: { summary } };
  await promtool("test", unitTest(changes, { [alert]: expected }));
});
