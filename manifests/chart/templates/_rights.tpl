{{/* The rights that the configured rules and modes use, out of those that files/rules.yaml declares. */}}
{{- define "slotkeeper.rights" -}}
{{- $config := include "slotkeeper.config" . | fromYaml }}
{{- $used := list }}
{{- range (.Files.Get "files/rules.yaml" | fromYaml).rules }}
  {{- $enforced := eq (dig "rules" .name ($config.mode | default "enforce") $config) "enforce" }}
  {{- $is := dict "enforced" $enforced "enforced-everywhere" (and $enforced (not $config.nodeSelector)) }}
  {{- range .rights }}
    {{- $switch := $config }}
    {{- range .unlessOff }}{{ $switch = get ($switch | default dict) . }}{{ end }}
    {{- $isOff := eq (toString $switch) "false" }}
    {{- if and (get $is .when) (not $isOff) }}{{ $used = append $used . }}{{ end }}
  {{- end }}
{{- end }}
{{- toJson $used }}
{{- end }}

{{/* What those rights are for, as in "hold,marker". */}}
{{- define "slotkeeper.writes" -}}
{{- $writes := list }}
{{- range include "slotkeeper.rights" . | fromJsonArray }}{{ $writes = append $writes .for }}{{ end }}
{{- $writes | uniq | sortAlpha | join "," }}
{{- end }}
