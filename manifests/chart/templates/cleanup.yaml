{{- /* Takes the chart and the hook's weight. */}}
{{- define "slotkeeper.hook" -}}
name: slotkeeper-cleanup
labels:
  {{- $labels := include "slotkeeper.labels" (first .) | fromYaml }}
  {{- set $labels "app.kubernetes.io/component" "cleanup" | toYaml | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if and (include "slotkeeper.enabled" .) .Values.cleanupHook.enabled }}
{{- $namespace := quote .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slotkeeper.hook" (list $ 0) | nindent 2 }}
  namespace: {{ $namespace }}
{{- if include "slotkeeper.createsRoles" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "slotkeeper.hook" (list $ 0) | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [slotkeeper]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [get, list, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    resourceNames: [slotkeeper-removal]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "slotkeeper.hook" (list $ 0) | nindent 2 }}
  namespace: {{ $namespace }}
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [slotkeeper, slotkeeper-watchdog]
    verbs: [get, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    resourceNames: [slotkeeper-removal]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [slotkeeper-tls]
    verbs: [get, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [slotkeeper]
    verbs: [get, delete]
  {{- /* Forecast pods may be left from when launchAhead was on. */}}
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "slotkeeper.hook" (list $ 1) | nindent 2 }}
  {{- if eq $kind "Role" }}
  namespace: {{ $namespace }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: slotkeeper-cleanup}
subjects:
  - {kind: ServiceAccount, name: slotkeeper-cleanup, namespace: {{ $namespace }}}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "slotkeeper.hook" (list $ 2) | nindent 2 }}
  namespace: {{ $namespace }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 280
  template:
    metadata:
      {{- /* Not the server's labels: `cleanup` waits until every pod with those has gone. */}}
      labels:
        {{- $labels := dict "app.kubernetes.io/name" "slotkeeper" "app.kubernetes.io/component" "cleanup" }}
        {{- merge $labels .Values.podLabels (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: slotkeeper-cleanup
      restartPolicy: Never
      {{- include "slotkeeper.pod" . | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "slotkeeper.container" . | nindent 10 }}
          args: [cleanup, --scale-down{{ if include "slotkeeper.createsRoles" . }}, --remove-roles{{ end }}]
{{- end }}
