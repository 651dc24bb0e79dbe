{{- /*
The rights to remove every mark, in every mode. Helm keeps them, so that a server still has them after a rollback to a
chart that lacks them. The uninstall hook deletes them.
*/}}
{{- if and (include "slotkeeper.enabled" .) (include "slotkeeper.createsRoles" .) }}
{{- $namespace := .Release.Namespace }}
{{- range $kind := list "ClusterRole" "Role" }}
{{- $metadata := dict "name" "slotkeeper-removal" "labels" (include "slotkeeper.labels" $ | fromYaml) }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
{{- if $.Values.cleanupHook.enabled }}{{ $_ := set $metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- if eq $kind "Role" }}
  {{- /* Forecasts. */}}
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- else }}
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [get, list, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: slotkeeper-removal}
subjects:
  - {kind: ServiceAccount, name: {{ include "slotkeeper.account" $ | quote }}, namespace: {{ quote $namespace }}}
  {{- if include "slotkeeper.watched" $ }}
  - {kind: ServiceAccount, name: slotkeeper-watchdog, namespace: {{ quote $namespace }}}
  {{- end }}
{{- end }}
{{- end }}
