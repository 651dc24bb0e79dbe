# node-z is gone, and the claim of queue-0 is still bound to its disk.
apiVersion: v1
kind: PersistentVolume
metadata: {name: nvme-z}
spec:
  claimRef: {namespace: default, name: data-queue-0}
  storageClassName: nvme
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-z]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-queue-0, namespace: default}
spec: {storageClassName: nvme, volumeName: nvme-z}
---
apiVersion: v1
kind: Pod
metadata: {name: queue-0, namespace: default}
spec:
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data-queue-0}}]
status: {phase: Pending}
