{{- $config := include "slotkeeper.config" . | fromYaml }}
{{- $modes := dict }}
{{- $reads := dict }}
{{- $evicts := false }}
{{- range (.Files.Get "files/rules.yaml" | fromYaml).rules }}
  {{- $mode := dig "rules" .name ($config.mode | default "enforce") $config }}
  {{- if ne $mode "off" }}
    {{- $_ := set $modes .name $mode }}
    {{- range .reads }}
      {{- $_ := set $reads .group (append (get $reads .group | default list) .resource | uniq | sortAlpha) }}
    {{- end }}
  {{- end }}
  {{- if and .evicts (eq $mode "enforce") (dig "stranded" "evict" false $config) }}{{ $evicts = true }}{{ end }}
{{- end }}
{{- $releases := and (eq (get $modes "lost-disks") "enforce") (not $config.nodeSelector) }}
{{- $issues := eq .Values.tls.source "self" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slotkeeper.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slotkeeper
  labels:
    app.kubernetes.io/name: slotkeeper
rules:
  {{- range $group, $resources := $reads }}
  - apiGroups: [{{ quote $group }}]
    resources: {{ toJson $resources }}
    verbs: [get, list, watch]
  {{- end }}
  {{- if $modes }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
  {{- /* A rule that only warns keeps its patch right, to remove what it marked while it was enforced. */}}
  {{- if or (get $modes "companion-slots") (get $modes "local-disks") $releases }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  {{- if or (get $modes "companion-slots") (get $modes "node-addresses") (get $modes "node-readiness") }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- if $evicts }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  {{- if $releases }}
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [delete]
  {{- end }}
  {{- if $issues }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [slotkeeper]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "slotkeeper.metadata" . | nindent 2 }}
rules:
  {{- /* RBAC cannot limit `create` to a name. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [slotkeeper]
    verbs: [get, watch, patch]
  {{- if and $config.launchAhead (get $modes "companion-slots") }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
  {{- if and $config.launchAhead (eq (get $modes "companion-slots") "enforce") (not $config.nodeSelector) }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  {{- end }}
  {{- if $issues }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [slotkeeper-tls]
    verbs: [get, patch]
  {{- end }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: slotkeeper
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    app.kubernetes.io/name: slotkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: slotkeeper}
subjects:
  - {kind: ServiceAccount, name: slotkeeper, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
