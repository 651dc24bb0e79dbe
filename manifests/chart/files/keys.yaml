# Written by `npm run manifests`. Do not edit.
markerPrefixes:
  - slotkeeper.io/full.
  - slotkeeper.io/no-disk
  - slotkeeper.io/any.
  - slotkeeper.io/mount.
  - slotkeeper.io/pod.
  - slotkeeper.io/preemptible
taints:
  - slotkeeper.io/no-addresses
  - status-taint.cluster-autoscaler.kubernetes.io/slotkeeper-no-addresses
limitPrefix: volume-limit.slotkeeper.io/
limitsCopy: slotkeeper.io/volume-limits
shortage: slotkeeper.io/out-of-addresses
hold: slotkeeper.io/holds-node
doNotDisrupt: karpenter.sh/do-not-disrupt
forecast: slotkeeper.io/forecast
noScheduler: none.slotkeeper.io
releasedAt: slotkeeper.io/claim-released-at
releaseAfter: slotkeeper.io/release-after-node-loss
betaClass: volume.beta.kubernetes.io/storage-class
secret: slotkeeper-tls
