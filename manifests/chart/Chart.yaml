apiVersion: v2
name: slotkeeper
description: Admission webhook that keeps room for CSI companion pods, makes local disks visible, and checks maxPods
type: application
version: 0.3.0
appVersion: 0.3.0
# The first version in which a webhook's matchConditions are on by default.
kubeVersion: ">=1.28.0-0"
keywords: [admission-webhook, eks, karpenter, csi]
