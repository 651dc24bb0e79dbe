import { REVIEW_TYPES, type ReviewType, servedAs } from "../engine/request.ts";
import { NAME } from "../kube/installation.ts";
import { groupsBy } from "../plumbing/groups.ts";
import { reachWebhook } from "./reach.ts";

export interface Registration {
  /** The `clientConfig` of a webhook that calls this route. */
  clientConfig(route: "/mutate" | "/validate"): object;
  readonly excludedNamespaces: readonly string[];
}

function ruleOf(type: ReviewType): object {
  const { group, versions, plural } = servedAs(type);
  const { operations, resources = [plural], isClusterWide } = type;
  return {
    apiGroups: [group],
    apiVersions: versions,
    operations,
    resources,
    scope: isClusterWide ? "Cluster" : "Namespaced",
  };
}

/** The two objects that make an API server call slotkeeper. */
export function webhookConfigurations({ clientConfig, excludedNamespaces }: Registration): object[] {
  const excluding = { key: "kubernetes.io/metadata.name", operator: "NotIn", values: excludedNamespaces };
  function webhookOf([type, ...others]: readonly [ReviewType, ...ReviewType[]]): object {
    const { webhook, phase, only, takesRoom, isClusterWide } = type;
    return {
      name: `${webhook}.slotkeeper.io`,
      clientConfig: clientConfig(`/${phase}`),
      rules: [type, ...others].map(ruleOf),
      ...(only && { matchConditions: [only] }),
      // A later webhook may add a volume or a sidecar, and so change what the pod needs.
      ...(phase === "mutate" && { reinvocationPolicy: "IfNeeded" }),
      sideEffects: takesRoom || phase === "mutate" ? "NoneOnDryRun" : "None",
      ...(!isClusterWide && excludedNamespaces.length > 0 && { namespaceSelector: { matchExpressions: [excluding] } }),
      admissionReviewVersions: ["v1"],
      failurePolicy: "Ignore",
      timeoutSeconds: 2,
    };
  }
  return [...groupsBy(REVIEW_TYPES, ({ phase }) => phase)].map(([phase, types]) => ({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: phase === "mutate" ? "MutatingWebhookConfiguration" : "ValidatingWebhookConfiguration",
    metadata: { name: NAME, labels: { "app.kubernetes.io/name": NAME } },
    webhooks: [
      ...[...groupsBy(types, ({ webhook }) => webhook).values()].map(webhookOf),
      { ...reachWebhook(phase), clientConfig: clientConfig(`/${phase}`) },
    ],
  }));
}
