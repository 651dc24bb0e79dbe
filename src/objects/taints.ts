export const NO_ADDRESSES = "slotkeeper.io/no-addresses";

/** Cluster Autoscaler leaves a taint with this prefix out when it copies a node. */
export const NOT_COPIED = "status-taint.cluster-autoscaler.kubernetes.io/slotkeeper-no-addresses";

export const OWN_TAINTS = [NO_ADDRESSES, NOT_COPIED];
