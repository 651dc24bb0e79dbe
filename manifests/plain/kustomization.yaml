apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - slotkeeper.yaml
images:
  - name: slotkeeper
    # The repository that you pushed the image to.
    newName: slotkeeper
