import { advice } from "../../cluster/finding.ts";
import { BRANCH_ENI } from "../../objects/bounds.ts";
import { INSTANCE_TYPE, NODE_POOL } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import { quote } from "../../plumbing/text.ts";
import { type Cause, heard, launcherOf, type Scene, takenOn } from "../cause.ts";
import { type Statement, WINDOWS_ADDRESS } from "../evidence.ts";
import { suitableFor, surveyOf } from "../survey.ts";
import { NO_VPC_ADDRESS } from "./addresses.ts";

interface Row extends Pick<Cause, "code" | "title"> {
  readonly resource: string;
  readonly noun: string;
  /** What a sandbox fails with when the pod was placed and never got one. */
  readonly ungiven: RegExp;
  readonly toGetMore: string;
  readonly toGetAny: string;
}

const TO_LET_ANNOTATE =
  "The controller's update of the pod is turned down. Exempt it from the webhook or policy that denies it, or that changes a pod's spec on UPDATE. Then delete the pod.";

const TO_GET_AGAIN =
  "Check that the subnet has free addresses, and that the cluster's role has the policy AmazonEKSVPCResourceController. Then delete the pod.";

function diagnosis({ code, title, resource, noun, ungiven, toGetMore, toGetAny }: Row): Cause {
  const offered = (node: Node): number => node.allocatable[resource] ?? 0;
  const figures = (node: Node, scene: Scene): string =>
    `${takenOn(node, resource, scene)} of the ${offered(node)} on ${quote(node.name)} (${node.labels[INSTANCE_TYPE] ?? "type unknown"}) are taken`;
  return {
    code,
    title,
    rule: "node-addresses",
    ofUnplacedPod(pod, scene) {
      const asked = pod.requests.others?.[resource];
      if (!asked) return undefined;
      const suitable = suitableFor(pod, scene);
      const offering = suitable.filter((node) => offered(node) > 0);
      const hasRoom = (node: Node): boolean => takenOn(node, resource, scene) + asked <= offered(node);
      if (suitable.length === 0 || offering.some(hasRoom)) return undefined;
      const [node] = offering;
      const need = `It needs a ${noun} (${resource}), and no node that it may run on`;
      return {
        message: node ? `${need} has one left: ${figures(node, scene)}.` : `${need} advertises any.`,
        facts: { resource, nodes: suitable.length, node: node?.name, offered: node ? offered(node) : 0 },
        fixes: advice(node ? toGetMore : toGetAny),
      };
    },
    ofBoundPod(pod, node, scene) {
      const asks = resource === WINDOWS_ADDRESS || pod.requests.others?.[resource];
      if (!asks || pod.hasAddress || !heard(pod, ungiven, scene)) return undefined;
      const isOffered = offered(node) > 0;
      const isBlocked = heard(pod, /failed to annotate pod/, scene) !== undefined;
      return {
        message: `EKS's resource controller has not given the pod its ${noun}. ${isOffered ? figures(node, scene) : `Node ${quote(node.name)} advertises none`}.`,
        facts: { resource, node: node.name, offered: offered(node) },
        fixes: advice(isBlocked ? TO_LET_ANNOTATE : isOffered ? TO_GET_AGAIN : toGetAny),
      };
    },
  };
}

export const noBranchEni = diagnosis({
  code: "no-branch-eni",
  title: "No branch ENI left",
  resource: BRANCH_ENI,
  noun: "branch ENI",
  ungiven: NO_VPC_ADDRESS,
  toGetMore: "Add nodes, or use a type with more branch ENIs; or narrow the SecurityGroupPolicy that selects the pod.",
  toGetAny:
    "Use a type that supports a trunk ENI (no t type does), set ENABLE_POD_ENI on aws-node, and give the cluster's role the policy AmazonEKSVPCResourceController.",
});

export const noWindowsAddress = diagnosis({
  code: "no-windows-address",
  title: "No Windows address left",
  resource: WINDOWS_ADDRESS,
  noun: "Windows IP address",
  ungiven: /does not have label vpc\.amazonaws\.com\/PrivateIPv4Address/,
  toGetMore:
    "A Windows node uses the addresses of one ENI. Add nodes, use a larger type, or set enable-windows-prefix-delegation in the ConfigMap kube-system/amazon-vpc-cni.",
  toGetAny:
    "Set enable-windows-ipam in the ConfigMap kube-system/amazon-vpc-cni, give the cluster's role the policy AmazonEKSVPCResourceController, and have the pod select kubernetes.io/os: windows.",
});

/** EKS's resource controller lags behind new types, and says so on the node. */
export const typeWithoutTrunk: Cause = {
  code: "type-without-trunk",
  title: "EKS gives this instance type no trunk ENI",
  rule: "node-addresses",
  ofUnplacedPod(pod, scene) {
    if (!pod.requests.others?.[BRANCH_ENI]) return undefined;
    const node = surveyOf(pod, scene).rejected.find(
      ({ node, obstacle }) =>
        obstacle.resources?.join() === BRANCH_ENI && !node.allocatable[BRANCH_ENI] && unsupportedOn(node, scene),
    )?.node;
    if (!node) return undefined;
    const [type = "", pool] = [node.labels[INSTANCE_TYPE], node.labels[NODE_POOL]];
    const exclusion = `{key: karpenter.k8s.aws/instance-family, operator: NotIn, values: [${quote(type.split(".")[0] ?? "")}]}`;
    return {
      message: `It needs a branch ENI (${BRANCH_ENI}), and node ${quote(node.name)} has none, because EKS's VPC resource controller does not support ${type}. The node's Event says: ${quote(unsupportedOn(node, scene)?.message ?? "")}`,
      facts: { node: node.name, instanceType: type, nodePool: pool },
      fixes: pool
        ? [
            {
              text: `Exclude the type or its family in the requirements of NodePool ${quote(pool)}, and then delete the node:`,
              yaml: [`- ${exclusion}`],
            },
          ]
        : advice(`Use another type in ${launcherOf(node, scene)}, and replace the node.`),
    };
  },
};

export function unsupportedOn(node: Node, { evidence }: Scene): Statement | undefined {
  return evidence
    .eventsOf("Node", node)
    .find(({ reason, by }) => reason === "Unsupported" && by.includes("vpc-resource"));
}
