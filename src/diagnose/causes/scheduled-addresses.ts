import { advice } from "../../cluster/finding.ts";
import { BRANCH_ENI } from "../../objects/bounds.ts";
import { INSTANCE_TYPE } from "../../objects/labels.ts";
import type { Node } from "../../objects/node.ts";
import { quote } from "../../plumbing/text.ts";
import { type Cause, heard, nodesOf, once, podsOn, type Scene, suits } from "../cause.ts";
import { type Scheduled, WINDOWS_ADDRESS } from "../evidence.ts";
import { NO_VPC_ADDRESS } from "./addresses.ts";

interface Row extends Pick<Cause, "code" | "title"> {
  readonly resource: keyof Scheduled;
  readonly noun: string;
  /** What a sandbox fails with when the pod was placed and never got one. */
  readonly ungiven: RegExp;
  readonly toGetMore: string;
  readonly toGetAny: string;
}

const TO_GET_AGAIN =
  "Check that the subnet has free addresses, and that the cluster's role has the policy AmazonEKSVPCResourceController. Then delete the pod.";

export const takenOn = once((node: Node, scene: Scene): Required<Scheduled> => {
  const asked = podsOn(node, scene).map((pod) => scene.evidence.ofPod(pod).asks);
  const total = (resource: keyof Scheduled): number => asked.reduce((sum, asks) => sum + (asks[resource] ?? 0), 0);
  return { [BRANCH_ENI]: total(BRANCH_ENI), [WINDOWS_ADDRESS]: total(WINDOWS_ADDRESS) };
});

function diagnosis({ code, title, resource, noun, ungiven, toGetMore, toGetAny }: Row): Cause {
  const offered = (node: Node, { evidence }: Scene): number => evidence.ofNode(node).offers[resource] ?? 0;
  const figures = (node: Node, scene: Scene): string =>
    `${takenOn(node, scene)[resource]} of the ${offered(node, scene)} on ${quote(node.name)} (${node.labels[INSTANCE_TYPE] ?? "type unknown"}) are taken`;
  return {
    code,
    title,
    rule: "node-addresses",
    ofUnplacedPod(pod, scene) {
      const asked = scene.evidence.ofPod(pod).asks[resource];
      if (!asked) return undefined;
      const suitable = nodesOf(scene).filter((node) => suits(pod, node, scene));
      const offering = suitable.filter((node) => offered(node, scene) > 0);
      const hasRoom = (node: Node): boolean => takenOn(node, scene)[resource] + asked <= offered(node, scene);
      if (suitable.length === 0 || offering.some(hasRoom)) return undefined;
      const [node] = offering;
      const need = `It needs a ${noun} (${resource}), and no node that it may run on`;
      return {
        message: node ? `${need} has one left: ${figures(node, scene)}.` : `${need} advertises any.`,
        facts: { resource, nodes: suitable.length, node: node?.name, offered: node ? offered(node, scene) : 0 },
        fixes: advice(node ? toGetMore : toGetAny),
      };
    },
    ofBoundPod(pod, node, scene) {
      const asks = resource === WINDOWS_ADDRESS || scene.evidence.ofPod(pod).asks[resource];
      if (!asks || pod.hasAddress || !heard(pod, ungiven, scene)) return undefined;
      const isOffered = offered(node, scene) > 0;
      return {
        message: `EKS's resource controller has not given the pod its ${noun}. ${isOffered ? figures(node, scene) : `Node ${quote(node.name)} advertises none`}.`,
        facts: { resource, node: node.name, offered: offered(node, scene) },
        fixes: advice(isOffered ? TO_GET_AGAIN : toGetAny),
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
