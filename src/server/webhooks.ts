import { NAME } from "../kube/installation.ts";
import { KINDS } from "../objects/kinds.ts";
import { SELECTED_NODE } from "../objects/labels.ts";

export interface Registration {
  /** The `clientConfig` of a webhook that calls this route. */
  clientConfig(route: "/mutate" | "/validate"): object;
  readonly excludedNamespaces: readonly string[];
}

const HAS_STORAGE =
  "has(object.spec.volumes) && object.spec.volumes.exists(v, has(v.persistentVolumeClaim) || has(v.ephemeral) || has(v.csi))";

const MAY_PREEMPT_PAST_TAINT =
  "has(object.spec.hostNetwork) && object.spec.hostNetwork && has(object.spec.priority) && object.spec.priority > 0 && object.spec.priority < 2000000000";

function hasNode(claim: string): string {
  return `(has(${claim}.metadata.annotations) && "${SELECTED_NODE}" in ${claim}.metadata.annotations)`;
}

/** The two objects that make an API server call slotkeeper. */
export function webhookConfigurations({ clientConfig, excludedNamespaces }: Registration): object[] {
  const failOpen = { admissionReviewVersions: ["v1"], failurePolicy: "Ignore", timeoutSeconds: 2 };
  const excluding = excludedNamespaces.length > 0 && {
    namespaceSelector: {
      matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "NotIn", values: [...excludedNamespaces] }],
    },
  };
  const namespaced = (operation: string, ...resources: string[]): object[] => [
    { apiGroups: [""], apiVersions: ["v1"], operations: [operation], resources, scope: "Namespaced" },
  ];
  const configuration = (kind: string, webhooks: object[]): object => ({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind,
    metadata: { name: NAME, labels: { "app.kubernetes.io/name": "slotkeeper" } },
    webhooks,
  });
  return [
    configuration("MutatingWebhookConfiguration", [
      {
        name: "pods.slotkeeper.io",
        clientConfig: clientConfig("/mutate"),
        rules: namespaced("CREATE", "pods"),
        matchConditions: [{ name: "has-storage", expression: `${HAS_STORAGE} || ${MAY_PREEMPT_PAST_TAINT}` }],
        // A later webhook may add a volume or a sidecar, and so change what the pod needs.
        reinvocationPolicy: "IfNeeded",
        sideEffects: "NoneOnDryRun",
        ...excluding,
        ...failOpen,
      },
    ]),
    configuration("ValidatingWebhookConfiguration", [
      {
        name: "bindings.slotkeeper.io",
        clientConfig: clientConfig("/validate"),
        rules: namespaced("CREATE", "pods/binding", "bindings"),
        sideEffects: "NoneOnDryRun",
        ...excluding,
        ...failOpen,
      },
      {
        name: "karpenter.slotkeeper.io",
        clientConfig: clientConfig("/validate"),
        rules: [KINDS.EC2NodeClass, KINDS.NodePool].map(({ group, versions, plural }) => ({
          apiGroups: [group],
          apiVersions: [...versions],
          operations: ["CREATE", "UPDATE"],
          resources: [plural],
          scope: "Cluster",
        })),
        sideEffects: "None",
        ...failOpen,
      },
      {
        name: "claims.slotkeeper.io",
        clientConfig: clientConfig("/validate"),
        rules: namespaced("UPDATE", "persistentvolumeclaims"),
        matchConditions: [{ name: "selects-a-node", expression: `${hasNode("object")} && !${hasNode("oldObject")}` }],
        sideEffects: "NoneOnDryRun",
        ...excluding,
        ...failOpen,
      },
    ]),
  ];
}
