# kubectl apply --kustomize k8s/jobs/cpu --selector job=tune
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../overlays/cpu
components:
  - ../common
