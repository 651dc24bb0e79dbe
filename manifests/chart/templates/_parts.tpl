{{/* Names are fixed and not the release's: the server and `cleanup` find the objects by them. */}}

{{- define "slotkeeper.selector" -}}
app.kubernetes.io/name: slotkeeper
app.kubernetes.io/component: server
{{- end }}

{{- define "slotkeeper.metadata" -}}
name: slotkeeper
namespace: {{ .Release.Namespace | quote }}
labels:
  app.kubernetes.io/name: slotkeeper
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

{{/* What the server's pods and the cleanup pod share. */}}
{{- define "slotkeeper.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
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
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}
