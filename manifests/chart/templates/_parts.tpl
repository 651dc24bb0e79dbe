{{/* Names are fixed and not the release's: the server and `cleanup` find the objects by them. */}}

{{/* `helm upgrade --reuse-values` leaves out the values that the earlier chart lacked, so those have defaults here. */}}

{{- define "slotkeeper.enabled" -}}
{{- if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{- define "slotkeeper.account" -}}
{{- $name := (.Values.serviceAccount).name | default "slotkeeper" }}
{{- if eq $name "slotkeeper-cleanup" }}
  {{- fail "serviceAccount.name must not be slotkeeper-cleanup, which is the uninstall hook's account" }}
{{- end }}
{{- if eq $name "slotkeeper-watchdog" }}
  {{- fail "serviceAccount.name must not be slotkeeper-watchdog, which is the watchdog's account" }}
{{- end }}
{{- $name }}
{{- end }}

{{- define "slotkeeper.watched" -}}
{{- if dig "enabled" true (.Values.watchdog | default dict) }}true{{ end }}
{{- end }}

{{- define "slotkeeper.createsRoles" -}}
{{- if dig "create" true (.Values.rbac | default dict) }}true{{ end }}
{{- end }}

{{/* By version and not by API, because `helm template` knows no kinds. */}}
{{- define "slotkeeper.confined" -}}
{{- $wanted := dig "enabled" true (.Values.admissionPolicy | default dict) }}
{{- if and $wanted (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{- define "slotkeeper.labels" -}}
{{- merge (dict "app.kubernetes.io/name" "slotkeeper") (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* Takes a map and the fields to lay over it. Helm's own merge would ignore false, 0 and null. */}}
{{- define "slotkeeper.overlaid" -}}
{{- $result := first . }}
{{- range $field, $value := last . }}
  {{- if kindIs "invalid" $value }}{{ $_ := unset $result $field }}{{ else }}{{ $_ := set $result $field $value }}{{ end }}
{{- end }}
{{- toYaml $result }}
{{- end }}

{{- define "slotkeeper.selector" -}}
app.kubernetes.io/name: slotkeeper
app.kubernetes.io/component: server
{{- end }}

{{- define "slotkeeper.metadata" -}}
name: slotkeeper
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "slotkeeper.labels" . | nindent 2 }}
{{- end }}

{{/* The config that the server gets. RBAC is derived from this too. */}}
{{- define "slotkeeper.config" -}}
{{- $config := deepCopy (.Values.config | default dict) }}
{{- if .Values.warnOnly }}
  {{- if ne ($config.mode | default "enforce") "off" }}{{ $_ := set $config "mode" "warn" }}{{ end }}
  {{- range $rule, $mode := $config.rules }}
    {{- if eq $mode "enforce" }}{{ $_ := set $config.rules $rule "warn" }}{{ end }}
  {{- end }}
{{- end }}
{{- /* Without the policies, the rights to make a forecast and to delete a pod that never started would hold for any pod. */}}
{{- if not (include "slotkeeper.confined" .) }}
  {{- if not (hasKey $config "launchAhead") }}{{ $_ := set $config "launchAhead" false }}{{ end }}
  {{- $stranded := $config.stranded | default dict }}
  {{- if not (hasKey $stranded "evict") }}{{ $_ := set $config "stranded" (set $stranded "evict" false) }}{{ end }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* Empty if there is no port that could be scraped. */}}
{{- define "slotkeeper.metricsPort" -}}
{{- with dig "metrics" "port" 0 (.Values.config | default dict) }}{{ int . }}{{ end }}
{{- end }}

{{/* The Secret to mount. Empty if the replicas issue their own certificate. */}}
{{- define "slotkeeper.mountedSecret" -}}
{{- if eq .Values.tls.source "cert-manager" }}slotkeeper-serving
{{- else if eq .Values.tls.source "secret" }}
  {{- if eq .Values.tls.secretName "slotkeeper-tls" }}
    {{- fail "tls.secretName must not be slotkeeper-tls, which is the Secret that the replicas issue" }}
  {{- end }}
  {{- required "tls.source=secret needs tls.secretName" .Values.tls.secretName }}
{{- end }}
{{- end }}

{{/* What the pods of the server, the watchdog and the cleanup share. */}}
{{- define "slotkeeper.pod" -}}
enableServiceLinks: false
securityContext:
  {{- $own := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- include "slotkeeper.overlaid" (list $own .Values.podSecurityContext) | nindent 2 }}
{{- if .Values.hostNetwork }}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "slotkeeper.container" -}}
{{- $image := .Values.image -}}
{{- if or (not $image.repository) (hasPrefix "REGISTRY/" $image.repository) }}
  {{- fail "image.repository must name the repository that you pushed the image to. See docs/install.md#build-the-image" }}
{{- end -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- $own := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
  {{- include "slotkeeper.overlaid" (list $own .Values.securityContext) | nindent 2 }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{/* Where the server and the watchdog may call. Takes the value networkPolicy. */}}
{{- define "slotkeeper.egress" -}}
- ports:
    {{- range .apiServerPorts | default (list 443 6443 8443) }}
    - port: {{ . }}
    {{- end }}
  {{- with .apiServerTo }}
  to:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- /* Some clusters give pods the API server's name and not its address. */}}
- ports:
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
{{- with .extraEgress }}
{{ toYaml . }}
{{- end }}
{{- end }}
