# Turns every rule that would enforce into one that warns, whatever `config` says. Rules that are off stay off.
warnOnly: false

# The server's config file: see docs/configuration.md. Write "off" in quotes, or Helm reads it as false.
# `config.nodeSelector` limits refusals and marks to canary nodes.
config:
  metrics:
    port: 9444

image:
  # No image is published. Build one, push it, and name it here.
  repository: slotkeeper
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

# For a CNI whose pod addresses the control plane cannot reach. The namespace must allow privileged pods.
hostNetwork: false

webhooks:
  # Besides the release's own.
  excludedNamespaces: []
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
  # NetworkPolicy peers. An empty list admits everyone to that port.
  webhookFrom: []
  metricsFrom: []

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
