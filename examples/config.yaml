# yaml-language-server: $schema=../config.schema.json
# Every key is optional. docs/configuration.md lists them all.
mode: enforce
rules:
  max-pods: warn
cni:
  mode: vpc-cni
  prefixDelegation: true
