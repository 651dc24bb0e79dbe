# maxPods is 58, and an m7a.medium has addresses for 6 pods.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  amiSelectorTerms: [{alias: al2023@latest}]
  kubelet: {maxPods: 58}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: web}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m7a]}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: aws-node, namespace: kube-system}
spec:
  template:
    spec: {hostNetwork: true, containers: [{name: aws-node, image: amazon-k8s-cni}]}
---
apiVersion: v1
kind: Node
metadata:
  name: node-c
  labels: {kubernetes.io/hostname: node-c, node.kubernetes.io/instance-type: m7a.medium, karpenter.sh/nodepool: web}
status:
  allocatable: {pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-c}
spec: {drivers: [{name: s3.csi.aws.com}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: aws-node-node-c
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: aws-node, controller: true}]
spec:
  nodeName: node-c
  hostNetwork: true
  priorityClassName: system-node-critical
  containers: [{name: main, image: app}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-proxy-node-c
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]
spec:
  nodeName: node-c
  hostNetwork: true
  priorityClassName: system-node-critical
  containers: [{name: main, image: app}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: web-0, namespace: default}
spec: {nodeName: node-c, containers: [{name: main, image: app}]}
status: {phase: Running, podIP: 10.0.1.10}
---
apiVersion: v1
kind: Pod
metadata: {name: web-1, namespace: default}
spec: {nodeName: node-c, containers: [{name: main, image: app}]}
status: {phase: Running, podIP: 10.0.1.11}
---
apiVersion: v1
kind: Pod
metadata: {name: web-2, namespace: default}
spec: {nodeName: node-c, containers: [{name: main, image: app}]}
status: {phase: Running, podIP: 10.0.1.12}
---
apiVersion: v1
kind: Pod
metadata: {name: web-3, namespace: default}
spec: {nodeName: node-c, containers: [{name: main, image: app}]}
status: {phase: Running, podIP: 10.0.1.13}
---
apiVersion: v1
kind: Pod
metadata: {name: web-4, namespace: default}
spec: {nodeName: node-c, containers: [{name: main, image: app}]}
status: {phase: Running, podIP: 10.0.1.14}
---
apiVersion: v1
kind: Pod
metadata: {name: web-5, namespace: default}
spec: {nodeName: node-c, containers: [{name: main, image: app}]}
status: {phase: Running, podIP: 10.0.1.15}
---
apiVersion: v1
kind: Pod
metadata: {name: web-6, namespace: default}
spec: {nodeName: node-c, containers: [{name: main, image: app}]}
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata: {name: web-7, namespace: default}
spec: {nodeName: node-c, containers: [{name: main, image: app}]}
status: {phase: Pending}
