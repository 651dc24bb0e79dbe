# api-0 was placed on node-d, where the driver of its secrets has not registered.
apiVersion: v1
kind: Node
metadata:
  name: node-d
  labels: {kubernetes.io/hostname: node-d, node.kubernetes.io/instance-type: m7a.large}
status:
  allocatable: {pods: "29"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-d}
spec: {drivers: [{name: s3.csi.aws.com}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: aws-node-node-d
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: aws-node, controller: true}]
spec:
  nodeName: node-d
  hostNetwork: true
  priorityClassName: system-node-critical
  containers: [{name: main, image: app}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-proxy-node-d
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]
spec:
  nodeName: node-d
  hostNetwork: true
  priorityClassName: system-node-critical
  containers: [{name: main, image: app}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: api-0, namespace: default}
spec:
  nodeName: node-d
  containers: [{name: main, image: app}]
  volumes: [{name: secrets, csi: {driver: secrets-store.csi.k8s.io}}]
status: {phase: Pending}
