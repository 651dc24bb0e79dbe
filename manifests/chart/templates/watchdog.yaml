{{- if and (include "slotkeeper.enabled" .) (include "slotkeeper.watched" .) }}
{{- $selector := dict "app.kubernetes.io/name" "slotkeeper" "app.kubernetes.io/component" "watchdog" }}
{{- $namespace := quote .Release.Namespace }}
{{- $labels := merge dict $selector (include "slotkeeper.labels" . | fromYaml) }}
{{- $metadata := dict "name" "slotkeeper-watchdog" "namespace" .Release.Namespace "labels" $labels | toYaml }}

{{- /* The server's pod settings, with its own resources, and off the server's nodes if there are others. */}}
{{- $values := deepCopy .Values }}
{{- $small := dict "requests" (dict "cpu" "10m" "memory" "64Mi") "limits" (dict "memory" "128Mi") }}
{{- $_ := set $values "resources" ((.Values.watchdog).resources | default $small) }}
{{- $servers := dict "matchLabels" (include "slotkeeper.selector" . | fromYaml) }}
{{- $apart := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $servers) }}
{{- $_ := set $values "affinity" ($values.affinity | default dict) }}
{{- $anti := $values.affinity.podAntiAffinity | default dict }}
{{- $preferred := "preferredDuringSchedulingIgnoredDuringExecution" }}
{{- /* A required term keeps replicas from each other, and would leave the watchdog Pending on a cluster with a node for each. */}}
{{- $_ := set $values.affinity "podAntiAffinity" (dict $preferred (append (get $anti $preferred | default list) $apart)) }}
{{- $chart := dict "Values" $values "Chart" .Chart }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
{{- if include "slotkeeper.createsRoles" . }}
---
{{- /* Its other rights are those of slotkeeper-removal. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [slotkeeper]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slotkeeper-watchdog}
subjects:
  - {kind: ServiceAccount, name: slotkeeper-watchdog, namespace: {{ $namespace }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: 1
  {{- /* An image that cannot run does not replace a watchdog that can. */}}
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge dict $selector .Values.podLabels (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: slotkeeper-watchdog
      automountServiceAccountToken: true
      {{- include "slotkeeper.pod" $chart | nindent 6 }}
      containers:
        - name: watchdog
          {{- include "slotkeeper.container" $chart | nindent 10 }}
          args: [watchdog]
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "slotkeeper.egress" .Values.networkPolicy | nindent 4 }}
{{- end }}
{{- end }}
