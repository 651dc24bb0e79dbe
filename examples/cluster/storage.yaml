# An S3 bucket, mounted through Mountpoint.
apiVersion: v1
kind: PersistentVolume
metadata: {name: reports}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  claimRef: {namespace: default, name: reports}
  csi:
    driver: s3.csi.aws.com
    volumeHandle: reports
    volumeAttributes: {bucketName: amzn-s3-demo-bucket}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: reports, namespace: default}
spec:
  storageClassName: ""
  volumeName: reports
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
---
# One local disk on each node, and a claim that has none yet.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: nvme}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-1, namespace: default}
spec:
  storageClassName: nvme
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}
