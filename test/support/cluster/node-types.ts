export interface NodeType {
  readonly name: string;
  readonly price: number;
  readonly allocatable: { readonly pods: string; readonly cpu: string; readonly memory: string };
  /** How many pods get an address. Without it, none waits for one. */
  readonly addresses?: number;
  readonly labels?: Readonly<Record<string, string>>;
  readonly taints?: readonly { readonly key: string; readonly value?: string; readonly effect: string }[];
}

/** With the 27 slots that EKS Auto Mode gives it. */
export const C6A_LARGE: NodeType = {
  name: "c6a.large",
  price: 1,
  allocatable: { pods: "27", cpu: "1930m", memory: "3Gi" },
};

/** Two ENIs with three secondary addresses each. */
export const M7A_MEDIUM: NodeType = {
  name: "m7a.medium",
  price: 1,
  allocatable: { pods: "8", cpu: "940m", memory: "3Gi" },
  addresses: 6,
};

/** Three ENIs with nine secondary addresses each. */
export const M7A_LARGE: NodeType = {
  name: "m7a.large",
  price: 2,
  allocatable: { pods: "29", cpu: "1930m", memory: "6Gi" },
  addresses: 27,
};

export const NODE_POOL = "karpenter.sh/nodepool";
export const INSTANCE_TYPE = "node.kubernetes.io/instance-type";

export function inPool(type: NodeType, pool: string, labels: NodeType["labels"] = {}): NodeType {
  return { ...type, labels: { ...type.labels, [NODE_POOL]: pool, ...labels } };
}

export const ZONE = "topology.kubernetes.io/zone";

export function inZone(type: NodeType, zone: string): NodeType {
  return { ...type, labels: { ...type.labels, [ZONE]: zone } };
}

export function withSlots(type: NodeType, slots: number): NodeType {
  return { ...type, allocatable: { ...type.allocatable, pods: String(slots) } };
}

export const HOSTNAME = "kubernetes.io/hostname";

export function labelsOf(type: NodeType, hostname: string): Record<string, string> {
  return {
    [HOSTNAME]: hostname,
    "kubernetes.io/os": "linux",
    "kubernetes.io/arch": "amd64",
    [INSTANCE_TYPE]: type.name,
    ...type.labels,
  };
}
