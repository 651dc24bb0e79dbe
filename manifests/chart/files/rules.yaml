# Written by `npm run manifests`. Do not edit.
rules:
  - name: companion-slots
    rights:
      - for: marker
        resource: pods
        verb: patch
        when: enforced
      - for: hold
        resource: nodes
        verb: patch
        when: enforced
      - resource: pods
        verb: delete
        for: forecast
        when: enforced
        namespaced: true
        unlessOff:
          - launchAhead
      - resource: pods
        verb: create
        for: forecast
        when: enforced
        namespaced: true
        unlessOff:
          - launchAhead
      - resource: pods/status
        verb: patch
        for: forecast
        when: enforced-everywhere
        namespaced: true
        unlessOff:
          - launchAhead
      - group: storage.k8s.io
        resource: csinodes
        for: limit
        verb: patch
        when: enforced
        unlessOff:
          - volumeLimits
      - resource: nodes
        for: limit
        verb: patch
        when: enforced
        unlessOff:
          - volumeLimits
      - for: eviction
        resource: pods
        verb: delete
        when: enforced
        unlessOff:
          - stranded
          - evict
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
        resource: csidrivers
      - group: ""
        resource: configmaps
        name: juicefs-csi-driver-config
      - group: apps
        resource: deployments
      - group: ""
        resource: configmaps
        name: cluster-autoscaler-status
      - group: rbac.authorization.k8s.io
        resource: clusterrolebindings
      - group: karpenter.sh
        resource: nodepools
      - group: karpenter.k8s.aws
        resource: ec2nodeclasses
      - group: eks.amazonaws.com
        resource: nodeclasses
      - group: storage.k8s.io
        resource: csinodes
      - group: scheduling.k8s.io
        resource: priorityclasses
      - group: ""
        resource: resourcequotas
      - group: karpenter.sh
        resource: nodeclaims
  - name: local-disks
    rights:
      - for: marker
        resource: pods
        verb: patch
        when: enforced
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
        resource: csidrivers
      - group: ""
        resource: configmaps
        name: juicefs-csi-driver-config
      - group: apps
        resource: deployments
      - group: ""
        resource: configmaps
        name: cluster-autoscaler-status
      - group: rbac.authorization.k8s.io
        resource: clusterrolebindings
      - group: karpenter.sh
        resource: nodepools
      - group: karpenter.k8s.aws
        resource: ec2nodeclasses
      - group: eks.amazonaws.com
        resource: nodeclasses
      - group: storage.k8s.io
        resource: csistoragecapacities
      - group: ""
        resource: resourcequotas
  - name: max-pods
    rights: []
    reads:
      - group: karpenter.sh
        resource: nodepools
      - group: karpenter.k8s.aws
        resource: ec2nodeclasses
      - group: apps
        resource: daemonsets
      - group: apps
        resource: deployments
      - group: rbac.authorization.k8s.io
        resource: clusterrolebindings
      - group: ""
        resource: configmaps
        name: cilium-config
  - name: node-addresses
    rights:
      - for: taint
        resource: nodes
        verb: patch
        when: enforced
      - for: taint
        resource: pods
        verb: patch
        when: enforced
      - for: hold
        resource: nodes
        verb: patch
        when: enforced
      - for: eviction
        resource: pods
        verb: delete
        when: enforced
        unlessOff:
          - stranded
          - evict
      - for: taint
        resource: events
        verb: list
        when: enforced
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
        resource: csidrivers
      - group: ""
        resource: configmaps
        name: juicefs-csi-driver-config
      - group: apps
        resource: deployments
      - group: ""
        resource: configmaps
        name: cluster-autoscaler-status
      - group: rbac.authorization.k8s.io
        resource: clusterrolebindings
      - group: karpenter.sh
        resource: nodepools
      - group: karpenter.k8s.aws
        resource: ec2nodeclasses
      - group: eks.amazonaws.com
        resource: nodeclasses
      - group: karpenter.sh
        resource: nodeclaims
      - group: ""
        resource: configmaps
        name: cilium-config
  - name: node-readiness
    rights:
      - for: hold
        resource: nodes
        verb: patch
        when: enforced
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
        resource: csidrivers
      - group: ""
        resource: configmaps
        name: juicefs-csi-driver-config
      - group: storage.k8s.io
        resource: csinodes
      - group: ""
        resource: configmaps
        name: cilium-config
      - group: karpenter.sh
        resource: nodepools
      - group: karpenter.k8s.aws
        resource: ec2nodeclasses
  - name: lost-disks
    rights:
      - for: release
        resource: persistentvolumeclaims
        verb: delete
        when: enforced-everywhere
      - for: release
        resource: pods
        verb: patch
        when: enforced-everywhere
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
