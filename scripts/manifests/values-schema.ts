import { z } from "zod";
import { configJsonSchema } from "../../src/engine/config.ts";

const strings = z.record(z.string(), z.string());
const anyObject = z.record(z.string(), z.unknown());
const objects = z.array(anyObject);
const port = z.int().min(1).max(65535);
const optional = (shape: z.ZodRawShape): z.ZodType => z.strictObject({ enabled: z.boolean(), ...shape });

const names = z.array(z.string().min(1));
const selector = z.strictObject({ matchLabels: strings, matchExpressions: objects }).partial();

/** `helm upgrade --reuse-values` brings the defaults of the earlier chart, so a value that 0.1.0 lacks is optional. */
const later = (shape: z.ZodRawShape): z.ZodRawShape => z.object(shape).partial().shape;

const values = z.strictObject({
  ...later({
    enabled: z.boolean(),
    commonLabels: strings,
    serviceAccount: z.strictObject(later({ create: z.boolean(), name: z.string(), annotations: strings })),
    // Stored values may hold keepRemovalRights. The rights that it kept are always granted.
    rbac: z.strictObject(later({ create: z.boolean(), keepRemovalRights: z.boolean() })),
    admissionPolicy: z.strictObject(later({ enabled: z.boolean(), mutatedKeys: names, releaseClasses: names })),
    watchdog: z.strictObject(later({ enabled: z.boolean(), resources: anyObject })),
    podSecurityContext: anyObject,
    securityContext: anyObject,
  }),
  // Helm passes it to every subchart.
  global: anyObject.optional(),
  warnOnly: z.boolean(),
  image: z.strictObject({
    repository: z.string(),
    tag: z.string(),
    digest: z.string().regex(/^(sha256:[0-9a-f]{64})?$/),
    pullPolicy: z.enum(["Always", "IfNotPresent", "Never"]),
    pullSecrets: z.array(z.string()),
  }),
  replicas: z.int().min(1),
  port: port.min(1024),
  service: z.strictObject({ port }),
  resources: anyObject,
  priorityClassName: z.string(),
  nodeSelector: strings,
  tolerations: objects,
  affinity: anyObject,
  topologySpreadConstraints: objects,
  podLabels: strings,
  podAnnotations: strings,
  hostNetwork: z.boolean(),
  webhooks: z.strictObject({
    excludedNamespaces: z.array(z.string()),
    annotations: strings,
    ...later({ namespaceSelector: selector, objectSelector: selector }),
  }),
  tls: z.strictObject({
    source: z.enum(["self", "cert-manager", "secret"]),
    issuerRef: strings,
    secretName: z.string(),
    caBundle: z.string(),
    clientCa: z.string(),
  }),
  cleanupHook: optional({}),
  networkPolicy: optional({
    webhookFrom: objects,
    metricsFrom: objects,
    ...later({ apiServerTo: objects, apiServerPorts: z.array(port).min(1), extraEgress: objects }),
  }),
  serviceMonitor: optional({ labels: strings, interval: z.string() }),
  prometheusRule: optional({ labels: strings }),
  dashboard: optional({ labels: strings }),
});

/** The JSON Schema of the chart's values, whose `config` is the server's own. */
export function valuesSchema(): object {
  const schema = z.toJSONSchema(values, { target: "draft-7" });
  const config = { ...configJsonSchema(), $schema: undefined };
  return { ...schema, properties: { ...schema.properties, config } };
}
