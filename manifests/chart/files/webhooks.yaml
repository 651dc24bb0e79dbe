# Written by `npm run manifests`. Do not edit.
configurations:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata:
      name: slotkeeper
      labels:
        app.kubernetes.io/name: slotkeeper
    webhooks:
      - name: pods.slotkeeper.io
        clientConfig:
          service:
            name: slotkeeper
            path: /mutate
        rules:
          - apiGroups:
              - ""
            apiVersions:
              - v1
            operations:
              - CREATE
            resources:
              - pods
            scope: Namespaced
        matchConditions:
          - name: can-be-steered
            expression: '!has(object.spec.nodeName) && !(has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == "DaemonSet")) || has(object.spec.volumes) && object.spec.volumes.exists(v, has(v.persistentVolumeClaim) || has(v.ephemeral) || has(v.csi)) || has(object.spec.hostNetwork) && object.spec.hostNetwork && has(object.spec.priority) && object.spec.priority < 2000000000'
        reinvocationPolicy: IfNeeded
        sideEffects: NoneOnDryRun
        namespaceSelector:
          matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: NotIn
              values:
                - slotkeeper
        admissionReviewVersions:
          - v1
        failurePolicy: Ignore
        timeoutSeconds: 2
      - name: reach.slotkeeper.io
        rules:
          - apiGroups:
              - coordination.k8s.io
            apiVersions:
              - v1
            operations:
              - CREATE
            resources:
              - leases
            scope: Namespaced
        objectSelector:
          matchLabels:
            slotkeeper.io/reach: mutate
        matchConditions:
          - name: is-a-dry-run
            expression: has(request.dryRun) && request.dryRun
        sideEffects: None
        admissionReviewVersions:
          - v1
        failurePolicy: Fail
        timeoutSeconds: 2
        clientConfig:
          service:
            name: slotkeeper
            path: /mutate
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata:
      name: slotkeeper
      labels:
        app.kubernetes.io/name: slotkeeper
    webhooks:
      - name: bindings.slotkeeper.io
        clientConfig:
          service:
            name: slotkeeper
            path: /validate
        rules:
          - apiGroups:
              - ""
            apiVersions:
              - v1
            operations:
              - CREATE
            resources:
              - pods/binding
              - bindings
            scope: Namespaced
        sideEffects: NoneOnDryRun
        namespaceSelector:
          matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: NotIn
              values:
                - slotkeeper
        admissionReviewVersions:
          - v1
        failurePolicy: Ignore
        timeoutSeconds: 2
      - name: karpenter.slotkeeper.io
        clientConfig:
          service:
            name: slotkeeper
            path: /validate
        rules:
          - apiGroups:
              - karpenter.k8s.aws
            apiVersions:
              - v1
              - v1beta1
            operations:
              - CREATE
              - UPDATE
            resources:
              - ec2nodeclasses
            scope: Cluster
          - apiGroups:
              - karpenter.sh
            apiVersions:
              - v1
              - v1beta1
            operations:
              - CREATE
              - UPDATE
            resources:
              - nodepools
            scope: Cluster
        sideEffects: None
        admissionReviewVersions:
          - v1
        failurePolicy: Ignore
        timeoutSeconds: 2
      - name: claims.slotkeeper.io
        clientConfig:
          service:
            name: slotkeeper
            path: /validate
        rules:
          - apiGroups:
              - ""
            apiVersions:
              - v1
            operations:
              - UPDATE
            resources:
              - persistentvolumeclaims
            scope: Namespaced
        matchConditions:
          - name: selects-a-node
            expression: (has(object.metadata.annotations) && "volume.kubernetes.io/selected-node" in object.metadata.annotations) && !(has(oldObject.metadata.annotations) && "volume.kubernetes.io/selected-node" in oldObject.metadata.annotations)
        sideEffects: NoneOnDryRun
        namespaceSelector:
          matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: NotIn
              values:
                - slotkeeper
        admissionReviewVersions:
          - v1
        failurePolicy: Ignore
        timeoutSeconds: 2
      - name: daemonsets.slotkeeper.io
        clientConfig:
          service:
            name: slotkeeper
            path: /validate
        rules:
          - apiGroups:
              - apps
            apiVersions:
              - v1
            operations:
              - CREATE
              - UPDATE
            resources:
              - daemonsets
            scope: Namespaced
        sideEffects: None
        namespaceSelector:
          matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: NotIn
              values:
                - slotkeeper
        admissionReviewVersions:
          - v1
        failurePolicy: Ignore
        timeoutSeconds: 2
      - name: reach.slotkeeper.io
        rules:
          - apiGroups:
              - coordination.k8s.io
            apiVersions:
              - v1
            operations:
              - CREATE
            resources:
              - leases
            scope: Namespaced
        objectSelector:
          matchLabels:
            slotkeeper.io/reach: validate
        matchConditions:
          - name: is-a-dry-run
            expression: has(request.dryRun) && request.dryRun
        sideEffects: None
        admissionReviewVersions:
          - v1
        failurePolicy: Fail
        timeoutSeconds: 2
        clientConfig:
          service:
            name: slotkeeper
            path: /validate
