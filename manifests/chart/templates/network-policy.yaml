{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "slotkeeper.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "slotkeeper.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ .Values.port }}
      {{- with .Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
        {{- /* Replicas forward bindings to the holder of the Lease. */}}
        - podSelector:
            matchLabels:
              {{- include "slotkeeper.selector" $ | nindent 14 }}
      {{- end }}
    {{- with include "slotkeeper.metricsPort" . }}
    - ports:
        - port: {{ . }}
      {{- with $.Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
