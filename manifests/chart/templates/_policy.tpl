{{/*
A binding, and the start of its policy, whose spec the caller goes on with. Takes `chart`, `name`,
`operations` and `resources`, and perhaps `group`, `ownNamespace` or `byClass`.

The API server tests the match condition before any other expression, so a faulty one stops only our own accounts. But it
fetches parameters before that, and would deny everyone if it could not. So the policy that has some fails open.
*/}}
{{- define "slotkeeper.policy" -}}
{{- $chart := .chart }}
{{- $prefix := printf "system:serviceaccount:%s:" $chart.Release.Namespace }}
{{- $server := print $prefix (include "slotkeeper.account" $chart) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slotkeeper-{{ .name }}
  labels:
    {{- include "slotkeeper.labels" $chart | nindent 4 }}
spec:
  policyName: slotkeeper-{{ .name }}
  validationActions: [Deny]
  {{- if .byClass }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slotkeeper-{{ .name }}
  labels:
    {{- include "slotkeeper.labels" $chart | nindent 4 }}
spec:
  {{- if .byClass }}
  paramKind: {apiVersion: storage.k8s.io/v1, kind: StorageClass}
  {{- end }}
  failurePolicy: {{ if .byClass }}Ignore{{ else }}Fail{{ end }}
  matchConstraints:
    {{- if .ownNamespace }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote $chart.Release.Namespace }}
    {{- end }}
    resourceRules:
      - apiGroups: [{{ .group | default "" | quote }}]
        apiVersions: [v1]
        operations: {{ toJson .operations }}
        resources: {{ toJson .resources }}
  matchConditions:
    - name: is-slotkeeper
      expression: >-
        request.userInfo.?username.orValue("") in {{ list $server (print $prefix "slotkeeper-cleanup") (print $prefix "slotkeeper-watchdog") | toJson }}
  variables:
    - name: isServer
      expression: request.userInfo.username == {{ quote $server }}
    {{- /* What this caller may add. Every account may always remove a mark. */}}
    - name: writes
      expression: >-
        variables.isServer ? {{ include "slotkeeper.writes" $chart | splitList "," | compact | toJson }} : []
{{- end }}

{{/* Takes two maps and a list of fields, all in CEL. True if the maps differ in no other field. */}}
{{- define "slotkeeper.sameBut" -}}
{{- $new := index . 0 }}{{ $old := index . 1 }}{{ $fields := index . 2 -}}
dyn({{ $new }}).all(f, f in {{ $fields }} || f in dyn({{ $old }}) && dyn({{ $new }})[f] == dyn({{ $old }})[f]) && dyn({{ $old }}).all(f, f in {{ $fields }} || f in dyn({{ $new }}))
{{- end }}

{{/*
Variables for an update: `labels`, `labelsWere`, `labelsSet` and `labelsRemoved`, and the same for annotations. Takes the
keys to overlook. Comparing the whole maps first is far cheaper, which keeps a large object within CEL's cost limit.
*/}}
{{- define "slotkeeper.changes" -}}
{{- range $map := list "labels" "annotations" }}
{{- $new := print "variables." $map }}{{ $old := print $new "Were" }}
- name: {{ $map }}
  expression: object.metadata.?{{ $map }}.orValue({})
- name: {{ $map }}Were
  expression: oldObject.metadata.?{{ $map }}.orValue({})
- name: {{ $map }}Set
  expression: >-
    {{ $new }} == {{ $old }} ? [] :
    {{ $new }}.filter(k, !(k in {{ $old }}) || {{ $old }}[k] != {{ $new }}[k])
    {{- with $ }}.filter(k, !(k in {{ toJson . }})){{ end }}
- name: {{ $map }}Removed
  expression: >-
    {{ $new }} == {{ $old }} ? [] : {{ $old }}.filter(k, !(k in {{ $new }}))
    {{- with $ }}.filter(k, !(k in {{ toJson . }})){{ end }}
{{- end }}
{{- end }}

{{/* The validation that an update changes only labels, annotations, this field of the spec, and the API server's books. */}}
{{- define "slotkeeper.restIsSame" -}}
- expression: >-
    {{ include "slotkeeper.sameBut" (list "object.metadata" "oldObject.metadata" `["labels", "annotations", "managedFields", "generation"]`) }} &&
    {{ include "slotkeeper.sameBut" (list "object.spec" "oldObject.spec" (list . | toJson)) }}
  reason: Forbidden
  message: slotkeeper may change no field but its own marks
{{- end }}
