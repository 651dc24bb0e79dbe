{{- /* RBAC grants a verb on a whole kind. These policies narrow each grant to slotkeeper's own marks. */}}
{{- if and (include "slotkeeper.enabled" .) (include "slotkeeper.confined" .) }}
{{- $keys := .Files.Get "files/keys.yaml" | fromYaml }}
{{- $settings := .Values.admissionPolicy | default dict }}
{{- $taints := toJson $keys.taints }}
{{- $update := list "UPDATE" }}

{{- include "slotkeeper.policy" (dict "chart" . "name" "pods" "operations" $update "resources" (list "pods")) }}
    {{- include "slotkeeper.changes" $settings.mutatedKeys | trim | nindent 4 }}
    - name: tolerations
      expression: object.spec.?tolerations.orValue([])
    - name: tolerationsWere
      expression: oldObject.spec.?tolerations.orValue([])
  validations:
    {{- include "slotkeeper.restIsSame" "tolerations" | nindent 4 }}
    - expression: >-
        (variables.labelsSet + variables.labelsRemoved).all(k, {{ toJson $keys.markerPrefixes }}.exists(p, k.startsWith(p)))
      reason: Forbidden
      message: slotkeeper may change no label of a pod but its markers
    - expression: >-
        size(variables.labelsSet) == 0 || "marker" in variables.writes
      reason: Forbidden
      message: slotkeeper may only remove markers, since no rule that sets them is enforced
    - expression: >-
        size(variables.annotationsRemoved) == 0 &&
        variables.annotationsSet.all(k, k == {{ quote $keys.releasedAt }} && "release" in variables.writes)
      reason: Forbidden
      message: slotkeeper may change no annotation of a pod but {{ $keys.releasedAt }}, while it may release claims
    - expression: >-
        variables.tolerations == variables.tolerationsWere || "taint" in variables.writes &&
        variables.tolerations.filter(t, !(t.?key.orValue("") in {{ $taints }})) ==
        variables.tolerationsWere.filter(t, !(t.?key.orValue("") in {{ $taints }}))
      reason: Forbidden
      message: slotkeeper may add no toleration but that of its own taint, while it may taint

{{- include "slotkeeper.policy" (dict "chart" . "name" "nodes" "operations" $update "resources" (list "nodes")) }}
    {{- include "slotkeeper.changes" $settings.mutatedKeys | trim | nindent 4 }}
    - name: taints
      expression: object.spec.?taints.orValue([])
    - name: taintsWere
      expression: oldObject.spec.?taints.orValue([])
    {{- $hold := quote $keys.hold }}
    {{- $keep := quote $keys.doNotDisrupt }}
    - name: holds
      expression: >-
        "hold" in variables.writes && size(variables.annotationsRemoved) == 0 &&
        (!({{ $keep }} in variables.annotationsWere) || {{ $hold }} in variables.annotationsWere && !({{ $keep }} in variables.annotationsSet)) &&
        [{{ $hold }}, {{ $keep }}].all(k, k in variables.annotations) &&
        variables.annotations[{{ $keep }}] == "true" && variables.annotations[{{ $hold }}] in ["true", "loop"]
    - name: letsGo
      expression: >-
        size(variables.annotationsSet) == 0 && {{ $hold }} in variables.annotationsRemoved &&
        (!({{ $keep }} in variables.annotationsRemoved) || variables.annotationsWere[{{ $keep }}] == "true")
  validations:
    {{- include "slotkeeper.restIsSame" "taints" | nindent 4 }}
    - expression: size(variables.labelsSet + variables.labelsRemoved) == 0
      reason: Forbidden
      message: slotkeeper may change no label of a node
    - expression: >-
        (variables.annotationsSet + variables.annotationsRemoved).all(k,
        k == {{ quote $keys.limitsCopy }} && (variables.isServer || k in variables.annotationsRemoved) ||
        k == {{ quote $keys.shortage }} && ("taint" in variables.writes || k in variables.annotationsRemoved) ||
        k in [{{ $hold }}, {{ $keep }}] && (variables.holds || variables.letsGo))
      reason: Forbidden
      message: slotkeeper may change no annotation of a node but its own hold and records, and set a hold only while a rule is enforced
    - expression: >-
        variables.taints.filter(t, !(t.key in {{ $taints }})) == variables.taintsWere.filter(t, !(t.key in {{ $taints }}))
      reason: Forbidden
      message: slotkeeper may change no taint but its own
    - expression: >-
        variables.taints.all(t, !(t.key in {{ $taints }}) || t in variables.taintsWere ||
        t.effect == "NoSchedule" && "taint" in variables.writes)
      reason: Forbidden
      message: slotkeeper may set its taint only as NoSchedule, and only while a rule that taints is enforced

{{- /* A limit's record is our count, and after a slash the driver's own. A count of -1 stands for none. */}}
{{- $prefix := quote $keys.limitPrefix }}
{{- include "slotkeeper.policy" (dict "chart" . "name" "csinodes" "group" "storage.k8s.io" "operations" $update "resources" (list "csinodes")) }}
    {{- include "slotkeeper.changes" $settings.mutatedKeys | trim | nindent 4 }}
    {{- range $name, $object := dict "counts" "object" "countsWere" "oldObject" }}
    - name: {{ $name }}
      expression: >-
        {{ $object }}.spec.?drivers.orValue([]).map(d, [dyn(d.name), dyn(d.?allocatable.?count.orValue(-1))])
    {{- end }}
    - name: setByHand
      expression: >-
        oldObject.spec.?drivers.orValue([]).map(d, d.name).filter(name,
        dyn(oldObject.metadata).?managedFields.orValue([]).exists(m, m.?manager.orValue("").startsWith("kubectl") &&
        m.?fieldsV1[?"f:spec"][?"f:drivers"][?('k:{"name":"' + name + '"}')][?"f:allocatable"][?"f:count"].hasValue()))
  validations:
    {{- include "slotkeeper.restIsSame" "drivers" | nindent 4 }}
    - expression: >-
        size(variables.labelsSet + variables.labelsRemoved) == 0 &&
        (variables.annotationsSet + variables.annotationsRemoved).all(k, k.startsWith({{ $prefix }})) &&
        variables.counts.map(c, c[0]) == variables.countsWere.map(c, c[0])
      reason: Forbidden
      message: slotkeeper may change nothing of a CSINode but its counts, and its own records of them
    - expression: >-
        variables.countsWere.all(was, variables.counts.filter(c, c[0] == was[0]).all(now,
        [variables.annotationsWere[?({{ $prefix }} + string(was[0]))].orValue("").split("/")].all(record,
        [record[0] == "" || record[0] != string(was[1]) && !(string(was[0]) in variables.setByHand) ? int(was[1]) : size(record) > 1 ? int(record[1]) : -1].all(own,
        {{ $prefix }} + string(was[0]) in variables.annotations
        ? now[1] == was[1] && !({{ $prefix }} + string(was[0]) in variables.annotationsSet) ||
        now[1] >= 0 && (own < 0 || now[1] <= own) &&
        variables.annotations[{{ $prefix }} + string(was[0])] == string(now[1]) + (own < 0 ? "" : "/" + string(own)) &&
        ("limit" in variables.writes || was[1] >= 0 && now[1] >= was[1])
        : now[1] == own))))
      reason: Forbidden
      message: slotkeeper must record a driver's own count and stay within it, and may lower a count only while it sets limits

{{- /* No scheduler and no node has this name, so the pod never runs, and it does not matter what else it holds, or what a sidecar injector adds. */}}
{{- include "slotkeeper.policy" (dict "chart" . "name" "forecasts" "ownNamespace" true "operations" (list "CREATE") "resources" (list "pods")) }}
    {{- $isForecast := printf `%q in variables.pod.metadata.?labels.orValue({}) && variables.pod.spec.schedulerName == %q && variables.pod.spec.?nodeName.orValue(%[2]q) == %[2]q` $keys.forecast $keys.noScheduler }}
    - name: pod
      expression: object
  validations:
    - expression: {{ quote $isForecast }}
      reason: Forbidden
      message: slotkeeper may create no pod but a forecast

{{- include "slotkeeper.policy" (dict "chart" . "name" "deletions" "operations" (list "DELETE") "resources" (list "pods")) }}
    - name: pod
      expression: oldObject
    - name: hasStarted
      expression: >-
        oldObject.status.?phase.orValue("") != "Pending" ||
        (oldObject.status.?initContainerStatuses.orValue([]) + oldObject.status.?containerStatuses.orValue([])).exists(c,
        c.?state.?running.hasValue() || c.?state.?terminated.hasValue() || c.?lastState.?terminated.hasValue())
  validations:
    - expression: >-
        request.namespace == {{ quote .Release.Namespace }} && {{ $isForecast }} ||
        "eviction" in variables.writes && !variables.hasStarted &&
        oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))
      reason: Forbidden
      message: slotkeeper may delete no pod but a forecast, or one that has a controller and has never started

{{- include "slotkeeper.policy" (dict "chart" . "name" "forecast-status" "ownNamespace" true "operations" $update "resources" (list "pods/status")) }}
    - name: pod
      expression: oldObject
  validations:
    - expression: {{ quote $isForecast }}
      reason: Forbidden
      message: slotkeeper may write the status of no pod but a forecast

{{- $claims := dict "chart" . "operations" (list "DELETE") "resources" (list "persistentvolumeclaims") }}
{{- $class := printf `oldObject.metadata.?annotations[?%q].orValue(oldObject.spec.?storageClassName.orValue(""))` $keys.betaClass }}
{{- include "slotkeeper.policy" (merge (dict "name" "claims") $claims) }}
    - name: className
      expression: {{ quote $class }}
  validations:
    - expression: >-
        "release" in variables.writes && variables.className != "" && has(oldObject.spec.volumeName)
      reason: Forbidden
      message: slotkeeper may delete only a bound claim that has a class, and only while lost-disks is enforced everywhere
    {{- with $settings.releaseClasses }}
    - expression: {{ print "variables.className in " (toJson .) | quote }}
      reason: Forbidden
      message: slotkeeper may delete only a claim whose class is in the chart's admissionPolicy.releaseClasses
    {{- end }}

{{- /* It is asked once for each class, and any can deny. So none can speak for a class that does not exist. */}}
{{- include "slotkeeper.policy" (merge (dict "name" "claim-classes" "byClass" true) $claims) }}
    - name: className
      expression: {{ quote $class }}
  validations:
    - expression: >-
        params.metadata.name != variables.className || {{ quote $keys.releaseAfter }} in params.metadata.?annotations.orValue({})
      reason: Forbidden
      message: slotkeeper may delete only a claim whose StorageClass has the annotation {{ $keys.releaseAfter }}

{{- if eq .Values.tls.source "self" }}
{{- /* A Secret of another type could be filled with the token of any account in the namespace. */}}
{{- include "slotkeeper.policy" (dict "chart" . "name" "secret" "ownNamespace" true "operations" (list "CREATE") "resources" (list "secrets")) }}
  validations:
    - expression: object.metadata.name == {{ quote $keys.secret }} && object.type == "kubernetes.io/tls"
      reason: Forbidden
      message: slotkeeper may create no Secret but that of its certificate

{{- $configurations := list "mutatingwebhookconfigurations" "validatingwebhookconfigurations" }}
{{- include "slotkeeper.policy" (dict "chart" . "name" "webhooks" "group" "admissionregistration.k8s.io" "operations" $update "resources" $configurations) }}
  validations:
    - expression: >-
        {{ include "slotkeeper.sameBut" (list "object.metadata" "oldObject.metadata" `["managedFields", "generation"]`) }} &&
        size(object.?webhooks.orValue([])) == size(oldObject.webhooks) && object.webhooks.all(hook, oldObject.webhooks.exists(was,
        {{ include "slotkeeper.sameBut" (list "hook" "was" `["clientConfig"]`) }} &&
        {{ include "slotkeeper.sameBut" (list "hook.clientConfig" "was.clientConfig" `["caBundle"]`) }}))
      reason: Forbidden
      message: slotkeeper may change nothing in its webhooks but caBundle
{{- end }}
{{- end }}
