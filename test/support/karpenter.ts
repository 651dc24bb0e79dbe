import { configSchema } from "../../src/engine/config.ts";
import { KINDS } from "../../src/objects/kinds.ts";
import { Store } from "../../src/store/store.ts";

export const TYPE = "node.kubernetes.io/instance-type";

export const requirement = (key, operator, ...values) => ({ key, operator, values });
export const types = (...names) => [requirement(TYPE, "In", ...names)];

export function nodeClass(spec = {}, metadata = {}) {
  return KINDS.EC2NodeClass.schema.parse({
    metadata: { name: "default", ...metadata },
    spec: { amiSelectorTerms: [{ alias: "al2023@latest" }], ...spec },
  });
}

export function nodePool(requirements = [], { metadata = {}, labels = {}, ...spec } = {}) {
  const nodeClassRef = { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: "default" };
  return KINDS.NodePool.schema.parse({
    metadata: { name: "web", ...metadata },
    spec: { template: { metadata: { labels }, spec: { nodeClassRef, requirements, ...spec } } },
  });
}

export function awsNode(settings = {}, spec = {}) {
  const env = Object.entries(settings).map(([name, value]) =>
    typeof value === "string" ? { name, value } : { name, valueFrom: value },
  );
  return KINDS.DaemonSet.schema.parse({
    metadata: { name: "aws-node", namespace: "kube-system" },
    spec: { template: { spec: { containers: [{ name: "aws-node", env }], ...spec } } },
  });
}

export function factsOf({ classes = [], pools = [], daemons = [awsNode()], config = {}, source = "live" } = {}) {
  const view = new Store(source);
  for (const object of classes) view.set("EC2NodeClass", object);
  for (const object of pools) view.set("NodePool", object);
  for (const object of daemons) view.set("DaemonSet", object);
  const containers = [{ env: [{ name: "AWS_FEATURE_GATES", value: "NodeClassCEL=true" }] }];
  const metadata = { name: "karpenter", namespace: "kube-system", labels: { "app.kubernetes.io/name": "karpenter" } };
  view.set("Deployment", KINDS.Deployment.schema.parse({ metadata, spec: { template: { spec: { containers } } } }));
  return { view, config: configSchema.parse(config) };
}
