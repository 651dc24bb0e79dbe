# For a parent chart's `condition`. With false, nothing is rendered.
enabled: true

# Turns every rule that would enforce into one that warns, whatever `config` says. Rules that are off stay off.
warnOnly: false

# The server's config file: see docs/configuration.md. Write "off" in quotes, or Helm reads it as false.
# `config.nodeSelector` limits refusals and marks to canary nodes.
config:
  metrics:
    port: 9444

image:
  # Required. No image is published, so build one, push it, and name it here, without its tag.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  # Replaces the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# The pods' HTTPS port. The control plane and the other replicas must be able to reach it.
port: 9443
service:
  port: 443

# No CPU limit: a throttled webhook times out, and pods are then bound unjudged.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 512Mi

# Lifts every mark when no replica holds the Lease. Its pod has the server's image, placement and security settings.
watchdog:
  enabled: true
  # If empty, it requests 10m of CPU and 64Mi of memory, and is limited to 128Mi.
  resources: {}

# Where slotkeeper's own pods run.
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Each gets the pods' label selector, unless it has one.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
podLabels: {}
podAnnotations: {}

# On every object and pod, and in no selector.
commonLabels: {}

# Each field replaces the chart's own, and null removes it. The chart's own meet the restricted profile, as user 65532.
podSecurityContext: {}
securityContext: {}

serviceAccount:
  create: true
  # The admission policies confine this account, so nothing else should use it.
  name: slotkeeper
  annotations: {}

rbac:
  # With false, you bind the server's account, slotkeeper-watchdog and slotkeeper-cleanup yourself.
  create: true

# ValidatingAdmissionPolicies that keep slotkeeper's accounts to its own marks. They need Kubernetes 1.30.
admissionPolicy:
  enabled: true
  # Labels and annotations that your mutating webhooks write whenever a pod or a node is updated.
  mutatedKeys: []
  # If not empty, only claims of these StorageClasses may be deleted. Each must still have the annotation.
  releaseClasses: []

# For a CNI whose pod addresses the control plane cannot reach. The namespace must allow privileged pods.
hostNetwork: false

webhooks:
  # Besides the release's own.
  excludedNamespaces: []
  # A label selector. Pods are patched and bindings are judged only in the namespaces that match.
  namespaceSelector: {}
  # A label selector. Only pods that match are patched. A binding lacks its pod's labels, so every binding is judged.
  objectSelector: {}
  annotations: {}

tls:
  # self: the replicas issue and renew their own. cert-manager: a Certificate. secret: one that you supply.
  source: self
  # With cert-manager. If empty, the chart makes an authority and an Issuer.
  issuerRef: {}
  # With secret: its name, and its authority in PEM.
  secretName: ""
  caBundle: ""
  # An authority in PEM. If set, only callers with a certificate from it may send reviews.
  clientCa: ""

# Removes the webhooks and every mark before an uninstall.
cleanupHook:
  enabled: true

networkPolicy:
  enabled: false
  # NetworkPolicy peers that cover the API server. Required. On EKS, an ipBlock for each of the cluster's subnets.
  webhookFrom: []
  # Peers that may scrape the metrics. If empty, none may.
  metricsFrom: []
  # The pods may call each other, DNS, and these ports of these peers. If there are no peers, then of any address.
  apiServerTo: []
  apiServerPorts: [443, 6443, 8443]
  # More egress rules, as for a sidecar.
  extraEgress: []

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s

prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
