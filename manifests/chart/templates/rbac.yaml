{{- if and (include "slotkeeper.enabled" .) (include "slotkeeper.createsRoles" .) }}
{{- /* Each rule declares what it reads and what it writes. files/rules.yaml holds those declarations. */}}
{{- $config := include "slotkeeper.config" . | fromYaml }}
{{- $reads := dict }}
{{- $named := dict }}
{{- $writes := dict "cluster" dict "namespace" dict }}
{{- range (.Files.Get "files/rules.yaml" | fromYaml).rules }}
  {{- $mode := dig "rules" .name ($config.mode | default "enforce") $config }}
  {{- if ne $mode "off" }}
    {{- $_ := set $writes.cluster "events" (list "create") }}
    {{- range .reads }}
      {{- if .name }}
        {{- $_ := set $named .name . }}
      {{- else }}
        {{- $_ := set $reads .group (append (get $reads .group | default list) .resource | uniq | sortAlpha) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range include "slotkeeper.rights" . | fromJsonArray }}
  {{- $scope := get $writes (ternary "namespace" "cluster" (.namespaced | default false)) }}
  {{- $key := list .resource .group | compact | join " " }}
  {{- $_ := set $scope $key (append (get $scope $key | default list) .verb | uniq | sortAlpha) }}
{{- end }}
{{- $issues := eq .Values.tls.source "self" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slotkeeper
  labels:
    {{- include "slotkeeper.labels" . | nindent 4 }}
rules:
  {{- range $group, $resources := $reads }}
  - apiGroups: [{{ quote $group }}]
    resources: {{ toJson $resources }}
    verbs: [get, list, watch]
  {{- end }}
  {{- range $named }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ .resource }}]
    resourceNames: [{{ .name }}]
    verbs: [get, list, watch]
  {{- end }}
  {{- range $key, $verbs := $writes.cluster }}
  - apiGroups: [{{ splitList " " $key | rest | join "" | quote }}]
    resources: [{{ splitList " " $key | first }}]
    verbs: {{ toJson $verbs }}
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
  {{- range $resource, $verbs := $writes.namespace }}
  - apiGroups: [""]
    resources: [{{ $resource }}]
    verbs: {{ toJson $verbs }}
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
    {{- include "slotkeeper.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: slotkeeper}
subjects:
  - {kind: ServiceAccount, name: {{ include "slotkeeper.account" $ | quote }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
