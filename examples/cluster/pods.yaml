apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata:
      name: aws-node-a
      namespace: kube-system
      ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: aws-node, controller: true}]
    spec:
      nodeName: node-a
      hostNetwork: true
      priorityClassName: system-node-critical
      containers: [{name: aws-node, image: aws-node}]
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: kube-proxy-a
      namespace: kube-system
      ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]
    spec:
      nodeName: node-a
      hostNetwork: true
      priorityClassName: system-node-critical
      containers: [{name: kube-proxy, image: kube-proxy}]
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-1, namespace: default}
    spec: {nodeName: node-a, containers: [{name: web, image: nginx}]}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-2, namespace: default}
    spec: {nodeName: node-a, containers: [{name: web, image: nginx}]}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-3, namespace: default}
    spec: {nodeName: node-a, containers: [{name: web, image: nginx}]}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-4, namespace: default}
    spec: {nodeName: node-a, containers: [{name: web, image: nginx}]}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-5, namespace: default}
    spec: {nodeName: node-a, containers: [{name: web, image: nginx}]}
    status: {phase: Running}
  # Waits for a node, and will need a Mountpoint pod beside it.
  - apiVersion: v1
    kind: Pod
    metadata: {name: reports-0, namespace: default}
    spec:
      containers: [{name: reports, image: busybox}]
      volumes: [{name: reports, persistentVolumeClaim: {claimName: reports}}]
    status: {phase: Pending}
