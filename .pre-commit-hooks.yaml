- id: slotkeeper
  name: slotkeeper check
  description: Runs slotkeeper's admission rules over Kubernetes manifests.
  language: script
  entry: scripts/pre-commit.mjs check
  # A class and its pools are each other's context, so the whole tree is checked and not only the changed files.
  args: [.]
  pass_filenames: false
  files: (?i)\.(ya?ml|json)$
