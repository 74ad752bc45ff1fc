apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ical
resources:
  - namespace.yaml
  - network-policies.yaml
  - shared-volume.yaml
  - postgres.yaml
  - mlflow.yaml
  - ray-cluster.yaml
labels:
  - pairs:
      app.kubernetes.io/part-of: ical-ray
