# Written by `npm run manifests`. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slotkeeper-cleanup
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/name: slotkeeper
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  namespace: slotkeeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slotkeeper-cleanup
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/name: slotkeeper
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
rules:
  - apiGroups:
      - admissionregistration.k8s.io
    resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
    resourceNames:
      - slotkeeper
    verbs:
      - get
      - delete
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - list
      - patch
  - apiGroups:
      - ""
    resources:
      - nodes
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
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - clusterroles
      - clusterrolebindings
    resourceNames:
      - slotkeeper-removal
    verbs:
      - get
      - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slotkeeper-cleanup
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/name: slotkeeper
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slotkeeper-cleanup
subjects:
  - kind: ServiceAccount
    name: slotkeeper-cleanup
    namespace: slotkeeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slotkeeper-cleanup
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/name: slotkeeper
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  namespace: slotkeeper
rules:
  - apiGroups:
      - apps
    resources:
      - deployments/scale
    resourceNames:
      - slotkeeper
      - slotkeeper-watchdog
    verbs:
      - get
      - patch
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - roles
      - rolebindings
    resourceNames:
      - slotkeeper-removal
    verbs:
      - get
      - delete
  - apiGroups:
      - ""
    resources:
      - secrets
    resourceNames:
      - slotkeeper-tls
    verbs:
      - get
      - delete
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - slotkeeper
    verbs:
      - get
      - delete
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slotkeeper-cleanup
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/name: slotkeeper
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  namespace: slotkeeper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: slotkeeper-cleanup
subjects:
  - kind: ServiceAccount
    name: slotkeeper-cleanup
    namespace: slotkeeper
---
apiVersion: batch/v1
kind: Job
metadata:
  name: slotkeeper-cleanup
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/name: slotkeeper
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "2"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  namespace: slotkeeper
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels:
        app.kubernetes.io/component: cleanup
        app.kubernetes.io/name: slotkeeper
    spec:
      serviceAccountName: slotkeeper-cleanup
      restartPolicy: Never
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
      containers:
        - name: cleanup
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
            - cleanup
            - --scale-down
            - --remove-roles
