# Written by `npm run manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: slotkeeper
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: slotkeeper
  namespace: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: server
      app.kubernetes.io/name: slotkeeper
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slotkeeper
  namespace: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper-watchdog
  namespace: slotkeeper
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: slotkeeper
  namespace: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
data:
  config.yaml: |
    metrics:
      port: 9444
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
rules:
  - apiGroups:
      - ""
    resources:
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - resourcequotas
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - apps
    resources:
      - daemonsets
      - deployments
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - eks.amazonaws.com
    resources:
      - nodeclasses
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - karpenter.k8s.aws
    resources:
      - ec2nodeclasses
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - karpenter.sh
    resources:
      - nodeclaims
      - nodepools
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - clusterrolebindings
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - scheduling.k8s.io
    resources:
      - priorityclasses
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - storage.k8s.io
    resources:
      - csidrivers
      - csinodes
      - csistoragecapacities
      - storageclasses
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - configmaps
    resourceNames:
      - cilium-config
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - configmaps
    resourceNames:
      - cluster-autoscaler-status
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - configmaps
    resourceNames:
      - juicefs-csi-driver-config
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - storage.k8s.io
    resources:
      - csinodes
    verbs:
      - patch
  - apiGroups:
      - ""
    resources:
      - events
    verbs:
      - create
      - list
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - patch
  - apiGroups:
      - ""
    resources:
      - persistentvolumeclaims
    verbs:
      - delete
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - delete
      - patch
  - apiGroups:
      - admissionregistration.k8s.io
    resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
    resourceNames:
      - slotkeeper
    verbs:
      - get
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper-removal
rules:
  - apiGroups:
      - ""
    resources:
      - nodes
      - pods
    verbs:
      - get
      - list
      - patch
  - apiGroups:
      - storage.k8s.io
    resources:
      - csinodes
    verbs:
      - get
      - list
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slotkeeper
subjects:
  - kind: ServiceAccount
    name: slotkeeper
    namespace: slotkeeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper-removal
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slotkeeper-removal
subjects:
  - kind: ServiceAccount
    name: slotkeeper
    namespace: slotkeeper
  - kind: ServiceAccount
    name: slotkeeper-watchdog
    namespace: slotkeeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slotkeeper
  namespace: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
rules:
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - create
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - slotkeeper
    verbs:
      - get
      - watch
      - patch
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - create
      - delete
  - apiGroups:
      - ""
    resources:
      - pods/status
    verbs:
      - patch
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - secrets
    resourceNames:
      - slotkeeper-tls
    verbs:
      - get
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper-removal
  namespace: slotkeeper
rules:
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper-watchdog
  namespace: slotkeeper
rules:
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - slotkeeper
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slotkeeper
  namespace: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: slotkeeper
subjects:
  - kind: ServiceAccount
    name: slotkeeper
    namespace: slotkeeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper-removal
  namespace: slotkeeper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: slotkeeper-removal
subjects:
  - kind: ServiceAccount
    name: slotkeeper
    namespace: slotkeeper
  - kind: ServiceAccount
    name: slotkeeper-watchdog
    namespace: slotkeeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper-watchdog
  namespace: slotkeeper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: slotkeeper-watchdog
subjects:
  - kind: ServiceAccount
    name: slotkeeper-watchdog
    namespace: slotkeeper
---
apiVersion: v1
kind: Service
metadata:
  name: slotkeeper
  namespace: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  selector:
    app.kubernetes.io/name: slotkeeper
    app.kubernetes.io/component: server
  ports:
    - name: https
      port: 443
      targetPort: https
    - name: metrics
      port: 9444
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slotkeeper
  namespace: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/component: server
      app.kubernetes.io/name: slotkeeper
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
        app.kubernetes.io/name: slotkeeper
      annotations:
        checksum/config: 8c030b0741e5db163c6f53b1e6fe05cbb1cf5ac380a5aad82a1a18713b2965ed
    spec:
      serviceAccountName: slotkeeper
      automountServiceAccountToken: true
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: server
              app.kubernetes.io/name: slotkeeper
          matchLabelKeys:
            - pod-template-hash
          maxSkew: 1
          nodeTaintsPolicy: Honor
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: server
              app.kubernetes.io/name: slotkeeper
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: slotkeeper
          image: slotkeeper:0.3.0
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 256Mi
          args:
            - serve
            - --config=/etc/slotkeeper/config/config.yaml
            - --port=9443
            - --leader-elect
            - --advertise-address=$(POD_IP)
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: https
              containerPort: 9443
            - name: metrics
              containerPort: 9444
          startupProbe:
            httpGet:
              path: /healthz
              port: https
              scheme: HTTPS
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet:
              path: /readyz
              port: https
              scheme: HTTPS
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: https
              scheme: HTTPS
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          volumeMounts:
            - name: config
              mountPath: /etc/slotkeeper/config
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: slotkeeper
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper-watchdog
  namespace: slotkeeper
spec:
  replicas: 1
  minReadySeconds: 10
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/component: watchdog
      app.kubernetes.io/name: slotkeeper
  template:
    metadata:
      labels:
        app.kubernetes.io/component: watchdog
        app.kubernetes.io/name: slotkeeper
    spec:
      serviceAccountName: slotkeeper-watchdog
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: server
                    app.kubernetes.io/name: slotkeeper
                topologyKey: kubernetes.io/hostname
              weight: 100
      containers:
        - name: watchdog
          image: slotkeeper:0.3.0
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 64Mi
          args:
            - watchdog
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  labels:
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper
webhooks:
  - admissionReviewVersions:
      - v1
    clientConfig:
      service:
        name: slotkeeper
        namespace: slotkeeper
        path: /mutate
        port: 443
    failurePolicy: Ignore
    matchConditions:
      - expression: '!has(object.spec.nodeName) && !(has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == "DaemonSet")) || has(object.spec.volumes) && object.spec.volumes.exists(v, has(v.persistentVolumeClaim) || has(v.ephemeral) || has(v.csi)) || has(object.spec.hostNetwork) && object.spec.hostNetwork && has(object.spec.priority) && object.spec.priority < 2000000000'
        name: can-be-steered
    name: pods.slotkeeper.io
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
            - slotkeeper
    reinvocationPolicy: IfNeeded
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
    sideEffects: NoneOnDryRun
    timeoutSeconds: 2
  - admissionReviewVersions:
      - v1
    clientConfig:
      service:
        name: slotkeeper
        namespace: slotkeeper
        path: /mutate
        port: 443
    failurePolicy: Fail
    matchConditions:
      - expression: has(request.dryRun) && request.dryRun
        name: is-a-dry-run
    name: reach.slotkeeper.io
    objectSelector:
      matchLabels:
        slotkeeper.io/reach: mutate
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
    sideEffects: None
    timeoutSeconds: 2
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  labels:
    app.kubernetes.io/name: slotkeeper
  name: slotkeeper
webhooks:
  - admissionReviewVersions:
      - v1
    clientConfig:
      service:
        name: slotkeeper
        namespace: slotkeeper
        path: /validate
        port: 443
    failurePolicy: Ignore
    name: bindings.slotkeeper.io
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
            - slotkeeper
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
    timeoutSeconds: 2
  - admissionReviewVersions:
      - v1
    clientConfig:
      service:
        name: slotkeeper
        namespace: slotkeeper
        path: /validate
        port: 443
    failurePolicy: Ignore
    name: karpenter.slotkeeper.io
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
    timeoutSeconds: 2
  - admissionReviewVersions:
      - v1
    clientConfig:
      service:
        name: slotkeeper
        namespace: slotkeeper
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
      - expression: (has(object.metadata.annotations) && "volume.kubernetes.io/selected-node" in object.metadata.annotations) && !(has(oldObject.metadata.annotations) && "volume.kubernetes.io/selected-node" in oldObject.metadata.annotations)
        name: selects-a-node
    name: claims.slotkeeper.io
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
            - slotkeeper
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
    sideEffects: NoneOnDryRun
    timeoutSeconds: 2
  - admissionReviewVersions:
      - v1
    clientConfig:
      service:
        name: slotkeeper
        namespace: slotkeeper
        path: /validate
        port: 443
    failurePolicy: Ignore
    name: daemonsets.slotkeeper.io
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
            - slotkeeper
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
    timeoutSeconds: 2
  - admissionReviewVersions:
      - v1
    clientConfig:
      service:
        name: slotkeeper
        namespace: slotkeeper
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
      - expression: has(request.dryRun) && request.dryRun
        name: is-a-dry-run
    name: reach.slotkeeper.io
    objectSelector:
      matchLabels:
        slotkeeper.io/reach: validate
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
    sideEffects: None
    timeoutSeconds: 2
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-pods
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        operations:
          - UPDATE
        resources:
          - pods
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: labelsWere
      expression: oldObject.metadata.?labels.orValue({})
    - name: labelsSet
      expression: "variables.labels == variables.labelsWere ? [] : variables.labels.filter(k, !(k in variables.labelsWere) || variables.labelsWere[k] != variables.labels[k])"
    - name: labelsRemoved
      expression: "variables.labels == variables.labelsWere ? [] : variables.labelsWere.filter(k, !(k in variables.labels))"
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: annotationsWere
      expression: oldObject.metadata.?annotations.orValue({})
    - name: annotationsSet
      expression: "variables.annotations == variables.annotationsWere ? [] : variables.annotations.filter(k, !(k in variables.annotationsWere) || variables.annotationsWere[k] != variables.annotations[k])"
    - name: annotationsRemoved
      expression: "variables.annotations == variables.annotationsWere ? [] : variables.annotationsWere.filter(k, !(k in variables.annotations))"
    - name: tolerations
      expression: object.spec.?tolerations.orValue([])
    - name: tolerationsWere
      expression: oldObject.spec.?tolerations.orValue([])
  validations:
    - expression: dyn(object.metadata).all(f, f in ["labels", "annotations", "managedFields", "generation"] || f in dyn(oldObject.metadata) && dyn(object.metadata)[f] == dyn(oldObject.metadata)[f]) && dyn(oldObject.metadata).all(f, f in ["labels", "annotations", "managedFields", "generation"] || f in dyn(object.metadata)) && dyn(object.spec).all(f, f in ["tolerations"] || f in dyn(oldObject.spec) && dyn(object.spec)[f] == dyn(oldObject.spec)[f]) && dyn(oldObject.spec).all(f, f in ["tolerations"] || f in dyn(object.spec))
      reason: Forbidden
      message: slotkeeper may change no field but its own marks
    - expression: (variables.labelsSet + variables.labelsRemoved).all(k, ["slotkeeper.io/full.","slotkeeper.io/no-disk","slotkeeper.io/any.","slotkeeper.io/mount.","slotkeeper.io/pod.","slotkeeper.io/preemptible"].exists(p, k.startsWith(p)))
      reason: Forbidden
      message: slotkeeper may change no label of a pod but its markers
    - expression: size(variables.labelsSet) == 0 || "marker" in variables.writes
      reason: Forbidden
      message: slotkeeper may only remove markers, since no rule that sets them is enforced
    - expression: size(variables.annotationsRemoved) == 0 && variables.annotationsSet.all(k, k == "slotkeeper.io/claim-released-at" && "release" in variables.writes)
      reason: Forbidden
      message: slotkeeper may change no annotation of a pod but slotkeeper.io/claim-released-at, while it may release claims
    - expression: variables.tolerations == variables.tolerationsWere || "taint" in variables.writes && variables.tolerations.filter(t, !(t.?key.orValue("") in ["slotkeeper.io/no-addresses","status-taint.cluster-autoscaler.kubernetes.io/slotkeeper-no-addresses"])) == variables.tolerationsWere.filter(t, !(t.?key.orValue("") in ["slotkeeper.io/no-addresses","status-taint.cluster-autoscaler.kubernetes.io/slotkeeper-no-addresses"]))
      reason: Forbidden
      message: slotkeeper may add no toleration but that of its own taint, while it may taint
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-nodes
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        operations:
          - UPDATE
        resources:
          - nodes
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: labelsWere
      expression: oldObject.metadata.?labels.orValue({})
    - name: labelsSet
      expression: "variables.labels == variables.labelsWere ? [] : variables.labels.filter(k, !(k in variables.labelsWere) || variables.labelsWere[k] != variables.labels[k])"
    - name: labelsRemoved
      expression: "variables.labels == variables.labelsWere ? [] : variables.labelsWere.filter(k, !(k in variables.labels))"
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: annotationsWere
      expression: oldObject.metadata.?annotations.orValue({})
    - name: annotationsSet
      expression: "variables.annotations == variables.annotationsWere ? [] : variables.annotations.filter(k, !(k in variables.annotationsWere) || variables.annotationsWere[k] != variables.annotations[k])"
    - name: annotationsRemoved
      expression: "variables.annotations == variables.annotationsWere ? [] : variables.annotationsWere.filter(k, !(k in variables.annotations))"
    - name: taints
      expression: object.spec.?taints.orValue([])
    - name: taintsWere
      expression: oldObject.spec.?taints.orValue([])
    - name: holds
      expression: '"hold" in variables.writes && size(variables.annotationsRemoved) == 0 && (!("karpenter.sh/do-not-disrupt" in variables.annotationsWere) || "slotkeeper.io/holds-node" in variables.annotationsWere && !("karpenter.sh/do-not-disrupt" in variables.annotationsSet)) && ["slotkeeper.io/holds-node", "karpenter.sh/do-not-disrupt"].all(k, k in variables.annotations) && variables.annotations["karpenter.sh/do-not-disrupt"] == "true" && variables.annotations["slotkeeper.io/holds-node"] in ["true", "loop"]'
    - name: letsGo
      expression: size(variables.annotationsSet) == 0 && "slotkeeper.io/holds-node" in variables.annotationsRemoved && (!("karpenter.sh/do-not-disrupt" in variables.annotationsRemoved) || variables.annotationsWere["karpenter.sh/do-not-disrupt"] == "true")
  validations:
    - expression: dyn(object.metadata).all(f, f in ["labels", "annotations", "managedFields", "generation"] || f in dyn(oldObject.metadata) && dyn(object.metadata)[f] == dyn(oldObject.metadata)[f]) && dyn(oldObject.metadata).all(f, f in ["labels", "annotations", "managedFields", "generation"] || f in dyn(object.metadata)) && dyn(object.spec).all(f, f in ["taints"] || f in dyn(oldObject.spec) && dyn(object.spec)[f] == dyn(oldObject.spec)[f]) && dyn(oldObject.spec).all(f, f in ["taints"] || f in dyn(object.spec))
      reason: Forbidden
      message: slotkeeper may change no field but its own marks
    - expression: size(variables.labelsSet + variables.labelsRemoved) == 0
      reason: Forbidden
      message: slotkeeper may change no label of a node
    - expression: (variables.annotationsSet + variables.annotationsRemoved).all(k, k == "slotkeeper.io/volume-limits" && (variables.isServer || k in variables.annotationsRemoved) || k == "slotkeeper.io/out-of-addresses" && ("taint" in variables.writes || k in variables.annotationsRemoved) || k in ["slotkeeper.io/holds-node", "karpenter.sh/do-not-disrupt"] && (variables.holds || variables.letsGo))
      reason: Forbidden
      message: slotkeeper may change no annotation of a node but its own hold and records, and set a hold only while a rule is enforced
    - expression: variables.taints.filter(t, !(t.key in ["slotkeeper.io/no-addresses","status-taint.cluster-autoscaler.kubernetes.io/slotkeeper-no-addresses"])) == variables.taintsWere.filter(t, !(t.key in ["slotkeeper.io/no-addresses","status-taint.cluster-autoscaler.kubernetes.io/slotkeeper-no-addresses"]))
      reason: Forbidden
      message: slotkeeper may change no taint but its own
    - expression: variables.taints.all(t, !(t.key in ["slotkeeper.io/no-addresses","status-taint.cluster-autoscaler.kubernetes.io/slotkeeper-no-addresses"]) || t in variables.taintsWere || t.effect == "NoSchedule" && "taint" in variables.writes)
      reason: Forbidden
      message: slotkeeper may set its taint only as NoSchedule, and only while a rule that taints is enforced
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-csinodes
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - storage.k8s.io
        apiVersions:
          - v1
        operations:
          - UPDATE
        resources:
          - csinodes
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: labelsWere
      expression: oldObject.metadata.?labels.orValue({})
    - name: labelsSet
      expression: "variables.labels == variables.labelsWere ? [] : variables.labels.filter(k, !(k in variables.labelsWere) || variables.labelsWere[k] != variables.labels[k])"
    - name: labelsRemoved
      expression: "variables.labels == variables.labelsWere ? [] : variables.labelsWere.filter(k, !(k in variables.labels))"
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: annotationsWere
      expression: oldObject.metadata.?annotations.orValue({})
    - name: annotationsSet
      expression: "variables.annotations == variables.annotationsWere ? [] : variables.annotations.filter(k, !(k in variables.annotationsWere) || variables.annotationsWere[k] != variables.annotations[k])"
    - name: annotationsRemoved
      expression: "variables.annotations == variables.annotationsWere ? [] : variables.annotationsWere.filter(k, !(k in variables.annotations))"
    - name: counts
      expression: object.spec.?drivers.orValue([]).map(d, [dyn(d.name), dyn(d.?allocatable.?count.orValue(-1))])
    - name: countsWere
      expression: oldObject.spec.?drivers.orValue([]).map(d, [dyn(d.name), dyn(d.?allocatable.?count.orValue(-1))])
    - name: setByHand
      expression: oldObject.spec.?drivers.orValue([]).map(d, d.name).filter(name, dyn(oldObject.metadata).?managedFields.orValue([]).exists(m, m.?manager.orValue("").startsWith("kubectl") && m.?fieldsV1[?"f:spec"][?"f:drivers"][?('k:{"name":"' + name + '"}')][?"f:allocatable"][?"f:count"].hasValue()))
  validations:
    - expression: dyn(object.metadata).all(f, f in ["labels", "annotations", "managedFields", "generation"] || f in dyn(oldObject.metadata) && dyn(object.metadata)[f] == dyn(oldObject.metadata)[f]) && dyn(oldObject.metadata).all(f, f in ["labels", "annotations", "managedFields", "generation"] || f in dyn(object.metadata)) && dyn(object.spec).all(f, f in ["drivers"] || f in dyn(oldObject.spec) && dyn(object.spec)[f] == dyn(oldObject.spec)[f]) && dyn(oldObject.spec).all(f, f in ["drivers"] || f in dyn(object.spec))
      reason: Forbidden
      message: slotkeeper may change no field but its own marks
    - expression: size(variables.labelsSet + variables.labelsRemoved) == 0 && (variables.annotationsSet + variables.annotationsRemoved).all(k, k.startsWith("volume-limit.slotkeeper.io/")) && variables.counts.map(c, c[0]) == variables.countsWere.map(c, c[0])
      reason: Forbidden
      message: slotkeeper may change nothing of a CSINode but its counts, and its own records of them
    - expression: 'variables.countsWere.all(was, variables.counts.filter(c, c[0] == was[0]).all(now, [variables.annotationsWere[?("volume-limit.slotkeeper.io/" + string(was[0]))].orValue("").split("/")].all(record, [record[0] == "" || record[0] != string(was[1]) && !(string(was[0]) in variables.setByHand) ? int(was[1]) : size(record) > 1 ? int(record[1]) : -1].all(own, "volume-limit.slotkeeper.io/" + string(was[0]) in variables.annotations ? now[1] == was[1] && !("volume-limit.slotkeeper.io/" + string(was[0]) in variables.annotationsSet) || now[1] >= 0 && (own < 0 || now[1] <= own) && variables.annotations["volume-limit.slotkeeper.io/" + string(was[0])] == string(now[1]) + (own < 0 ? "" : "/" + string(own)) && ("limit" in variables.writes || was[1] >= 0 && now[1] >= was[1]) : now[1] == own))))'
      reason: Forbidden
      message: slotkeeper must record a driver's own count and stay within it, and may lower a count only while it sets limits
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-forecasts
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: slotkeeper
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        operations:
          - CREATE
        resources:
          - pods
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
    - name: pod
      expression: object
  validations:
    - expression: '"slotkeeper.io/forecast" in variables.pod.metadata.?labels.orValue({}) && variables.pod.spec.schedulerName == "none.slotkeeper.io" && variables.pod.spec.?nodeName.orValue("none.slotkeeper.io") == "none.slotkeeper.io"'
      reason: Forbidden
      message: slotkeeper may create no pod but a forecast
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-deletions
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        operations:
          - DELETE
        resources:
          - pods
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
    - name: pod
      expression: oldObject
    - name: hasStarted
      expression: oldObject.status.?phase.orValue("") != "Pending" || (oldObject.status.?initContainerStatuses.orValue([]) + oldObject.status.?containerStatuses.orValue([])).exists(c, c.?state.?running.hasValue() || c.?state.?terminated.hasValue() || c.?lastState.?terminated.hasValue())
  validations:
    - expression: request.namespace == "slotkeeper" && "slotkeeper.io/forecast" in variables.pod.metadata.?labels.orValue({}) && variables.pod.spec.schedulerName == "none.slotkeeper.io" && variables.pod.spec.?nodeName.orValue("none.slotkeeper.io") == "none.slotkeeper.io" || "eviction" in variables.writes && !variables.hasStarted && oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))
      reason: Forbidden
      message: slotkeeper may delete no pod but a forecast, or one that has a controller and has never started
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-forecast-status
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: slotkeeper
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        operations:
          - UPDATE
        resources:
          - pods/status
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
    - name: pod
      expression: oldObject
  validations:
    - expression: '"slotkeeper.io/forecast" in variables.pod.metadata.?labels.orValue({}) && variables.pod.spec.schedulerName == "none.slotkeeper.io" && variables.pod.spec.?nodeName.orValue("none.slotkeeper.io") == "none.slotkeeper.io"'
      reason: Forbidden
      message: slotkeeper may write the status of no pod but a forecast
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-claims
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        operations:
          - DELETE
        resources:
          - persistentvolumeclaims
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
    - name: className
      expression: oldObject.metadata.?annotations[?"volume.beta.kubernetes.io/storage-class"].orValue(oldObject.spec.?storageClassName.orValue(""))
  validations:
    - expression: '"release" in variables.writes && variables.className != "" && has(oldObject.spec.volumeName)'
      reason: Forbidden
      message: slotkeeper may delete only a bound claim that has a class, and only while lost-disks is enforced everywhere
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-claim-classes
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  paramKind:
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        operations:
          - DELETE
        resources:
          - persistentvolumeclaims
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
    - name: className
      expression: oldObject.metadata.?annotations[?"volume.beta.kubernetes.io/storage-class"].orValue(oldObject.spec.?storageClassName.orValue(""))
  validations:
    - expression: params.metadata.name != variables.className || "slotkeeper.io/release-after-node-loss" in params.metadata.?annotations.orValue({})
      reason: Forbidden
      message: slotkeeper may delete only a claim whose StorageClass has the annotation slotkeeper.io/release-after-node-loss
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-secret
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: slotkeeper
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        operations:
          - CREATE
        resources:
          - secrets
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
  validations:
    - expression: object.metadata.name == "slotkeeper-tls" && object.type == "kubernetes.io/tls"
      reason: Forbidden
      message: slotkeeper may create no Secret but that of its certificate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-webhooks
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - admissionregistration.k8s.io
        apiVersions:
          - v1
        operations:
          - UPDATE
        resources:
          - mutatingwebhookconfigurations
          - validatingwebhookconfigurations
  matchConditions:
    - name: is-slotkeeper
      expression: request.userInfo.?username.orValue("") in ["system:serviceaccount:slotkeeper:slotkeeper","system:serviceaccount:slotkeeper:slotkeeper-cleanup","system:serviceaccount:slotkeeper:slotkeeper-watchdog"]
  variables:
    - name: isServer
      expression: request.userInfo.username == "system:serviceaccount:slotkeeper:slotkeeper"
    - name: writes
      expression: 'variables.isServer ? ["eviction","forecast","hold","limit","marker","release","taint"] : []'
  validations:
    - expression: dyn(object.metadata).all(f, f in ["managedFields", "generation"] || f in dyn(oldObject.metadata) && dyn(object.metadata)[f] == dyn(oldObject.metadata)[f]) && dyn(oldObject.metadata).all(f, f in ["managedFields", "generation"] || f in dyn(object.metadata)) && size(object.?webhooks.orValue([])) == size(oldObject.webhooks) && object.webhooks.all(hook, oldObject.webhooks.exists(was, dyn(hook).all(f, f in ["clientConfig"] || f in dyn(was) && dyn(hook)[f] == dyn(was)[f]) && dyn(was).all(f, f in ["clientConfig"] || f in dyn(hook)) && dyn(hook.clientConfig).all(f, f in ["caBundle"] || f in dyn(was.clientConfig) && dyn(hook.clientConfig)[f] == dyn(was.clientConfig)[f]) && dyn(was.clientConfig).all(f, f in ["caBundle"] || f in dyn(hook.clientConfig))))
      reason: Forbidden
      message: slotkeeper may change nothing in its webhooks but caBundle
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-pods
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-pods
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-nodes
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-nodes
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-csinodes
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-csinodes
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-forecasts
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-forecasts
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-deletions
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-deletions
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-forecast-status
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-forecast-status
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-claims
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-claims
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-claim-classes
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-claim-classes
  validationActions:
    - Deny
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-secret
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-secret
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-webhooks
  labels:
    app.kubernetes.io/name: slotkeeper
spec:
  policyName: slotkeeper-webhooks
  validationActions:
    - Deny
