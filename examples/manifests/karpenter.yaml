# Denied: an m7a.medium has addresses for 8 pods.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: dense
spec:
  role: KarpenterNodeRole
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: example}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: example}}]
  kubelet:
    maxPods: 58
---
# Also warned: one instance type is misspelt.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: batch
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: dense}
      requirements:
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
            - m7a.medium
            - m7a.xlarge
            - m7a.2xlrage
