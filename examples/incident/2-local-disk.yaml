# db-0 holds the only disk of its class, so db-1 waits.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: nvme}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels: {kubernetes.io/hostname: node-b, node.kubernetes.io/instance-type: m6id.large}
status:
  allocatable: {pods: "29"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-b}
spec: {drivers: [{name: s3.csi.aws.com}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: aws-node-node-b
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: aws-node, controller: true}]
spec:
  nodeName: node-b
  hostNetwork: true
  priorityClassName: system-node-critical
  containers: [{name: main, image: app}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-proxy-node-b
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]
spec:
  nodeName: node-b
  hostNetwork: true
  priorityClassName: system-node-critical
  containers: [{name: main, image: app}]
status: {phase: Running}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: nvme-b}
spec:
  claimRef: {namespace: default, name: data-db-0}
  storageClassName: nvme
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-b]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-0, namespace: default}
spec: {storageClassName: nvme, volumeName: nvme-b}
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, namespace: default}
spec:
  nodeName: node-b
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]
status: {phase: Running}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-1, namespace: default}
spec: {storageClassName: nvme}
---
apiVersion: v1
kind: Pod
metadata: {name: db-1, namespace: default}
spec:
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-1}}]
status: {phase: Pending}
