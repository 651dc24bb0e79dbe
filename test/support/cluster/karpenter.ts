import { type Manifest, tolerate } from "./api.ts";
import type { ControlPlane } from "./control-plane.ts";
import { succeeded } from "./processes.ts";

/** A cluster-scoped kind that accepts any fields. */
export function crd(group: string, kind: string, plural: string, version = "v1"): Manifest {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: "Cluster",
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, schema, subresources: { status: {} } }],
    },
  };
}

export async function established(plane: ControlPlane): Promise<void> {
  succeeded("kubectl wait", await plane.kubectl(["wait", "--for=condition=Established", "crd", "--all"]));
}

/** Installs the CRDs in `folder`, else minimal ones. */
export async function installKarpenterCrds(plane: ControlPlane, folder?: string): Promise<void> {
  if (folder) {
    succeeded("kubectl create", await plane.kubectl(["create", "-f", folder]));
  } else {
    const minimal = [
      crd("karpenter.k8s.aws", "EC2NodeClass", "ec2nodeclasses"),
      crd("karpenter.sh", "NodePool", "nodepools"),
      crd("karpenter.sh", "NodeClaim", "nodeclaims"),
    ];
    await Promise.all(minimal.map((each) => plane.api.create(each).catch(tolerate(409))));
  }
  await established(plane);
}

export function nodeClass(name: string, maxPods: number | undefined, spec: object = {}): Manifest {
  const discovered = [{ tags: { "karpenter.sh/discovery": "test" } }];
  return {
    apiVersion: "karpenter.k8s.aws/v1",
    kind: "EC2NodeClass",
    metadata: { name },
    spec: {
      role: "node",
      amiSelectorTerms: [{ alias: "al2023@latest" }],
      subnetSelectorTerms: discovered,
      securityGroupSelectorTerms: discovered,
      kubelet: { maxPods },
      ...spec,
    },
  };
}

export function nodePool(name: string, className: string, types: readonly string[], spec: object = {}): Manifest {
  const nodeClassRef = { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: className };
  const requirements = [{ key: "node.kubernetes.io/instance-type", operator: "In", values: types }];
  return {
    apiVersion: "karpenter.sh/v1",
    kind: "NodePool",
    metadata: { name },
    spec: { template: { spec: { nodeClassRef, requirements } }, ...spec },
  };
}

export function autoModePool(name: string, types: readonly string[]): Manifest {
  const nodeClassRef = { group: "eks.amazonaws.com", kind: "NodeClass", name: "default" };
  const requirements = [{ key: "node.kubernetes.io/instance-type", operator: "In", values: types }];
  return nodePool(name, "default", types, { template: { spec: { nodeClassRef, requirements } } });
}
