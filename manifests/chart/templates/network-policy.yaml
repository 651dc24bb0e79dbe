{{- $policy := .Values.networkPolicy }}
{{- if and (include "slotkeeper.enabled" .) $policy.enabled }}
{{- /* No peer selects the API server in every cluster, and a wrong guess would only show as reviews that time out. */}}
{{- if not $policy.webhookFrom }}
  {{- fail "networkPolicy.enabled needs networkPolicy.webhookFrom, the peers that the API server calls from. On EKS, list the cluster's subnets, as in [{ipBlock: {cidr: 10.0.0.0/28}}]. To admit everyone, use [{ipBlock: {cidr: 0.0.0.0/0}}, {namespaceSelector: {}}]" }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled (not $policy.metricsFrom) }}
  {{- fail "networkPolicy.enabled with serviceMonitor.enabled needs networkPolicy.metricsFrom, the peers that Prometheus scrapes from, as in [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]" }}
{{- end }}
{{- /* Replicas forward bindings to the holder of the Lease. */}}
{{- $replicas := dict "podSelector" (dict "matchLabels" (include "slotkeeper.selector" . | fromYaml)) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "slotkeeper.metadata" . | nindent 2 }}
spec:
  {{- toYaml $replicas | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: {{ .Values.port }}
      from:
        {{- append $policy.webhookFrom $replicas | toYaml | nindent 8 }}
    {{- if and (include "slotkeeper.metricsPort" .) $policy.metricsFrom }}
    - ports:
        - port: {{ include "slotkeeper.metricsPort" . }}
      from:
        {{- toYaml $policy.metricsFrom | nindent 8 }}
    {{- end }}
  egress:
    - ports:
        - port: {{ .Values.port }}
      to:
        {{- list $replicas | toYaml | nindent 8 }}
    {{- include "slotkeeper.egress" $policy | nindent 4 }}
{{- end }}
