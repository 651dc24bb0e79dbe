# Workloads took the last slot of node-a, and the Mountpoint pod that they need has none.
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {kubernetes.io/hostname: node-a, node.kubernetes.io/instance-type: m7a.medium}
status:
  allocatable: {pods: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-a}
spec: {drivers: [{name: s3.csi.aws.com}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: aws-node-node-a
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: aws-node, controller: true}]
spec:
  nodeName: node-a
  hostNetwork: true
  priorityClassName: system-node-critical
  containers: [{name: main, image: app}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-proxy-node-a
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]
spec:
  nodeName: node-a
  hostNetwork: true
  priorityClassName: system-node-critical
  containers: [{name: main, image: app}]
status: {phase: Running}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: reports}
spec:
  claimRef: {namespace: default, name: reports}
  csi: {driver: s3.csi.aws.com, volumeHandle: reports}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: reports, namespace: default}
spec: {storageClassName: "", volumeName: reports}
---
apiVersion: v1
kind: Pod
metadata: {name: reports-0, namespace: default}
spec:
  nodeName: node-a
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: reports}}]
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata: {name: reports-1, namespace: default}
spec:
  nodeName: node-a
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: reports}}]
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata: {name: reports-2, namespace: default}
spec:
  nodeName: node-a
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: reports}}]
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata: {name: reports-3, namespace: default}
spec:
  nodeName: node-a
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: reports}}]
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata: {name: reports-4, namespace: default}
spec:
  nodeName: node-a
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: reports}}]
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata: {name: reports-5, namespace: default}
spec:
  nodeName: node-a
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: reports}}]
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata:
  name: mp-7x2kq
  namespace: mount-s3
  labels: {s3.csi.aws.com/mountpoint-version: 1.19.0}
  annotations: {s3.csi.aws.com/volume-name: reports}
spec:
  containers: [{name: main, image: app}]
  nodeSelector: {kubernetes.io/hostname: node-a}
status: {phase: Pending}
