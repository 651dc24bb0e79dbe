# Written by `npm run manifests`. Do not edit.
rules:
  - name: companion-slots
    evicts: true
    reads:
      - group: ""
        resource: pods
      - group: ""
        resource: nodes
      - group: ""
        resource: namespaces
      - group: apps
        resource: daemonsets
      - group: ""
        resource: persistentvolumeclaims
      - group: ""
        resource: persistentvolumes
      - group: storage.k8s.io
        resource: storageclasses
      - group: ""
        resource: resourcequotas
      - group: karpenter.sh
        resource: nodepools
      - group: karpenter.sh
        resource: nodeclaims
      - group: karpenter.k8s.aws
        resource: ec2nodeclasses
  - name: local-disks
    evicts: false
    reads:
      - group: ""
        resource: pods
      - group: ""
        resource: nodes
      - group: ""
        resource: persistentvolumeclaims
      - group: ""
        resource: persistentvolumes
      - group: storage.k8s.io
        resource: storageclasses
      - group: ""
        resource: resourcequotas
      - group: karpenter.sh
        resource: nodepools
  - name: max-pods
    evicts: false
    reads:
      - group: karpenter.sh
        resource: nodepools
      - group: karpenter.k8s.aws
        resource: ec2nodeclasses
      - group: apps
        resource: daemonsets
  - name: node-addresses
    evicts: true
    reads:
      - group: ""
        resource: pods
      - group: ""
        resource: nodes
      - group: ""
        resource: namespaces
      - group: apps
        resource: daemonsets
      - group: ""
        resource: persistentvolumeclaims
      - group: ""
        resource: persistentvolumes
      - group: storage.k8s.io
        resource: storageclasses
      - group: karpenter.sh
        resource: nodepools
      - group: karpenter.sh
        resource: nodeclaims
      - group: karpenter.k8s.aws
        resource: ec2nodeclasses
      - group: apps
        resource: deployments
  - name: node-readiness
    evicts: true
    reads:
      - group: ""
        resource: pods
      - group: ""
        resource: nodes
      - group: ""
        resource: namespaces
      - group: apps
        resource: daemonsets
      - group: ""
        resource: persistentvolumeclaims
      - group: ""
        resource: persistentvolumes
      - group: storage.k8s.io
        resource: storageclasses
      - group: storage.k8s.io
        resource: csinodes
      - group: karpenter.sh
        resource: nodepools
      - group: karpenter.k8s.aws
        resource: ec2nodeclasses
  - name: lost-disks
    evicts: false
    reads:
      - group: ""
        resource: pods
      - group: ""
        resource: nodes
      - group: ""
        resource: persistentvolumeclaims
      - group: ""
        resource: persistentvolumes
      - group: storage.k8s.io
        resource: storageclasses
      - group: karpenter.sh
        resource: nodepools
