import { z } from "zod";
import * as field from "../objects/fields.ts";
import { NO_LABELS, NONE, text } from "../objects/fields.ts";
import type { Expression, Labels } from "../objects/labels.ts";
import { labelSelector } from "../objects/storage.ts";

/** What the scheduler weighs of a pod, beyond what the view holds. */

/** The pods that a term is about. Without a selector it is about none. */
export interface PodTerm {
  readonly selector: readonly Expression[] | undefined;
  readonly topologyKey: string;
  readonly namespaces: readonly string[];
  readonly namespaceSelector: readonly Expression[] | undefined;
}

export interface Spread extends PodTerm {
  readonly maxSkew: number;
  readonly minDomains: number;
  readonly honoursAffinity: boolean;
  readonly honoursTaints: boolean;
}

export interface HostPort {
  readonly port: string;
  /** Empty for every address. */
  readonly address: string;
}

export interface Asks {
  readonly labels: Labels;
  readonly ports: readonly HostPort[];
  readonly joins: readonly PodTerm[];
  readonly avoids: readonly PodTerm[];
  readonly spreads: readonly Spread[];
  /** By dynamic resource allocation. */
  readonly claimsDevices: boolean;
}

const container = z.object({
  restartPolicy: text,
  ports: z.array(z.object({ hostPort: z.number().nullish(), protocol: text, hostIP: text })).nullish(),
});
const words = z.array(z.string()).nullish();
const selecting = z.object({ labelSelector: labelSelector.nullish(), topologyKey: text });
const term = selecting.extend({ namespaces: words, namespaceSelector: labelSelector.nullish() });
const required = z.object({ requiredDuringSchedulingIgnoredDuringExecution: z.array(term).nullish() }).nullish();
const spread = selecting.extend({
  ...{ maxSkew: z.number().nullish(), minDomains: z.number().nullish(), matchLabelKeys: words },
  ...{ whenUnsatisfiable: text, nodeAffinityPolicy: text, nodeTaintsPolicy: text },
});

const rawPod = z.object({
  metadata: z.object({ namespace: text, labels: field.stringMap }).nullish(),
  spec: z.object({
    containers: z.array(container).nullish(),
    initContainers: z.array(container).nullish(),
    affinity: z.object({ podAffinity: required, podAntiAffinity: required }).nullish(),
    topologySpreadConstraints: z.array(spread).nullish(),
    resourceClaims: z.array(z.object({})).nullish(),
  }),
});

export const asksSchema: z.ZodType<Asks> = rawPod.transform(({ metadata, spec }) => {
  const [labels, own] = [metadata?.labels ?? NO_LABELS, metadata?.namespace || "default"];
  const termOf = (raw: z.output<typeof term>): PodTerm => ({
    selector: raw.labelSelector ?? undefined,
    topologyKey: raw.topologyKey ?? "",
    namespaces: raw.namespaces?.length || raw.namespaceSelector ? (raw.namespaces ?? NONE) : [own],
    namespaceSelector: raw.namespaceSelector ?? undefined,
  });
  const termsIn = (raw: z.output<typeof required>): PodTerm[] =>
    (raw?.requiredDuringSchedulingIgnoredDuringExecution ?? NONE).map(termOf);
  const spreadOf = (raw: z.output<typeof spread>): Spread => {
    const alike = (raw.matchLabelKeys ?? NONE).flatMap((key) =>
      labels[key] === undefined ? [] : { key, operator: "In", values: [labels[key]] },
    );
    return {
      ...termOf({ topologyKey: raw.topologyKey, labelSelector: raw.labelSelector && [...raw.labelSelector, ...alike] }),
      maxSkew: raw.maxSkew ?? 1,
      minDomains: raw.minDomains ?? 1,
      honoursAffinity: raw.nodeAffinityPolicy !== "Ignore",
      honoursTaints: raw.nodeTaintsPolicy === "Honor",
    };
  };
  const lasting = [
    ...(spec.containers ?? NONE),
    ...(spec.initContainers ?? NONE).filter((each) => each.restartPolicy === "Always"),
  ];
  return {
    labels,
    ports: lasting
      .flatMap(({ ports }) => ports ?? [])
      .flatMap(({ hostPort, protocol, hostIP }) =>
        hostPort
          ? { port: `${hostPort}/${protocol || "TCP"}`, address: hostIP === "0.0.0.0" ? "" : (hostIP ?? "") }
          : [],
      ),
    joins: termsIn(spec.affinity?.podAffinity),
    avoids: termsIn(spec.affinity?.podAntiAffinity),
    spreads: (spec.topologySpreadConstraints ?? NONE)
      .filter((each) => each.whenUnsatisfiable !== "ScheduleAnyway")
      .map(spreadOf),
    claimsDevices: Boolean(spec.resourceClaims?.length),
  };
});

export const NO_ASKS = asksSchema.parse({ spec: {} });
