apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - {name: ical-ray, newName: ical-ray, newTag: cuda}
patches:
  - target: {kind: RayCluster}
    path: workers.yaml
