# One m7a.medium: 8 slots, of which 7 are taken.
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels:
    kubernetes.io/hostname: node-a
    node.kubernetes.io/instance-type: m7a.medium
    karpenter.sh/nodepool: web
status:
  allocatable: {pods: "8", cpu: 940m, memory: 3Gi}
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: aws-node, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: aws-node}
  template:
    metadata:
      labels: {k8s-app: aws-node}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      containers:
        - name: aws-node
          image: amazon-k8s-cni
          env:
            - {name: ENABLE_PREFIX_DELEGATION, value: "false"}
