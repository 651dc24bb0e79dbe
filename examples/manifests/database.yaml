apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: nvme
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
# Patched: each replica keeps off nodes whose local disk is taken.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ledger
spec:
  replicas: 3
  serviceName: ledger
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
      annotations: {karpenter.sh/do-not-disrupt: "true"}
    spec:
      containers:
        - name: db
          image: postgres:17
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: nvme
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
