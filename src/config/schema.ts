import { z } from "zod";
import { MODES, modeOf } from "../cluster/facts.ts";
import { capacitySettings } from "./capacity.ts";
import { drivers } from "./drivers.ts";

const mode = z.enum(MODES);

const DAY = 86_400;

const namespace = z.string().regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, "not a namespace's name");

const settings = z.strictObject({
  mode: mode.default("enforce").describe("The mode of every rule that `rules` does not name."),
  rules: z.partialRecord(z.string(), mode),
  markers: z
    .strictObject({
      namespace: namespace.default("kube-system").describe("Where the DaemonSet pods that carry markers run."),
    })
    .prefault({}),
  nodeSelector: z
    .record(z.string(), z.string())
    .default({})
    .describe("Refusals, marks and evictions happen only on nodes with these labels. Elsewhere the rules only warn."),
  volumeLimits: z
    .boolean()
    .optional()
    .describe("Whether to steer pods by the volume limits of CSINodes. Without it, a dry run asks the API server."),
  holdFullNodes: z
    .boolean()
    .default(true)
    .describe("Keep Karpenter from consolidating a node that is full for a reason that it cannot see."),
  launchAhead: z
    .boolean()
    .optional()
    .describe(
      "Show the autoscaler the companions of Unschedulable pods, so that a burst takes fewer waves of launches. Without it, that is done where there is a NodePool and a dry run is admitted.",
    ),
  clusterAutoscaler: z
    .boolean()
    .optional()
    .describe(
      "Whether the cluster has Cluster Autoscaler. Without it, its Deployment or its status ConfigMap says so.",
    ),
  retryingSchedulers: z
    .array(z.string())
    .default([])
    .describe("Schedulers that try a refused binding again, as default-scheduler does. No other's pods are refused."),
  drivers,
  localDisks: z
    .strictObject({
      acrossNamespaces: z
        .boolean()
        .default(false)
        .describe(
          "Pods of different namespaces that wait for a node's only disk repel each other. Set it only if tenants trust each other.",
        ),
    })
    .prefault({}),
  nodeAddresses: z
    .strictObject({
      maxTaintedNodes: z.int().min(0).default(100).describe("The most nodes that may carry the taint at once."),
    })
    .prefault({}),
  nodeReadiness: z
    .strictObject({
      timeoutSeconds: z
        .int()
        .min(1)
        .max(3600)
        .default(300)
        .describe("The age after which a node is no longer waited for."),
    })
    .prefault({}),
  stranded: z
    .strictObject({
      afterSeconds: z
        .int()
        .min(1)
        .default(60)
        .describe("How long a pod must have been bound before it counts as stranded."),
      evict: z
        .boolean()
        .default(true)
        .describe("Delete stranded pods that never started, if their replacements will start on another node."),
      evictionsPerMinute: z
        .number()
        .positive()
        .default(6)
        .describe("The most evictions in a minute, in the whole cluster."),
    })
    .prefault({}),
  metrics: z
    .strictObject({
      port: z.int().min(0).max(65535).optional().describe("The plain HTTP port of /metrics. Off unless set."),
    })
    .prefault({}),
  tls: z
    .strictObject({
      hosts: z
        .array(z.string())
        .default([])
        .describe("More names or addresses for the certificates that slotkeeper issues."),
      lifetimeSeconds: z
        .int()
        .min(6)
        .default(90 * DAY)
        .describe("The life of the certificate in the shared Secret."),
      authorityLifetimeSeconds: z
        .int()
        .min(12)
        .default(730 * DAY)
        .describe("The life of its authority."),
    })
    .prefault({}),
  logLevel: z.enum(["debug", "info", "warn", "error", "silent"]).default("info"),
  ...capacitySettings,
});

export type Config = z.output<typeof settings>;

/** The config file, for a program that has these rules. */
export function configSchemaFor(rules: readonly string[]): z.ZodType<Config> {
  return settings.extend({
    rules: z.partialRecord(z.enum(rules), mode).default({}).describe("The mode of each rule."),
  });
}

/** For what happens on no known node, and so cannot be kept inside a `nodeSelector`. */
export function isEnforcedEverywhere(config: Config, rule: string): boolean {
  return modeOf(config, rule) === "enforce" && Object.keys(config.nodeSelector).length === 0;
}
