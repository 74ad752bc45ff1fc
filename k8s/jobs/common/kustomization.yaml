apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - jobs.yaml
patches:
  - target: {kind: RayJob}
    path: every-job.yaml
  # The overlay is here only to be copied from. Left in the output, it would be deleted along with the jobs.
  - target: {labelSelector: "!job"}
    patch: |-
      kind: any
      metadata:
        name: any
        annotations:
          config.kubernetes.io/local-config: "true"
replacements:
  - source: {kind: RayCluster, fieldPath: spec}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.rayClusterSpec]
        options: {create: true}
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec.template.spec.containers.0.image}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.submitterPodTemplate.spec.containers.0.image]
        options: {create: true}
  - source: {kind: RayCluster, fieldPath: metadata.namespace}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [metadata.namespace]
        options: {create: true}
