{{- /* `helm test` runs the reach check, for which the server's account has the right already. */}}
{{- if include "slotkeeper.enabled" . }}
apiVersion: v1
kind: Pod
metadata:
  name: slotkeeper-test
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $labels := dict "app.kubernetes.io/name" "slotkeeper" "app.kubernetes.io/component" "test" }}
    {{- merge $labels .Values.podLabels (.Values.commonLabels | default dict) | toYaml | nindent 4 }}
  annotations:
    {{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
    {{- merge $hook (.Values.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "slotkeeper.account" . | quote }}
  automountServiceAccountToken: true
  restartPolicy: Never
  {{- include "slotkeeper.pod" . | nindent 2 }}
  containers:
    - name: test
      {{- include "slotkeeper.container" . | nindent 6 }}
      args: [status, --reach, --namespace, {{ quote .Release.Namespace }}, --port, {{ .Values.port | int | quote }}]
{{- end }}
