# Each RayJob gets a copy of this spec, as the overlay left it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ical
spec:
  rayVersion: 2.61.0  # KubeRay never looks at the image, so this must follow constraints.txt
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2  # the one from which the driver can read how far the cluster may grow
    idleTimeoutSeconds: 300  # outlasts the pause between preprocessing and training
    securityContext: &restricted-container
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # leaves the head to the driver
    template:
      metadata:
        labels:
          app.kubernetes.io/component: ray-head
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"  # every job ends with its head
      spec:
        securityContext: &restricted-pod
          runAsNonRoot: true
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch  # or each new pod walks the whole shared volume
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: ical-ray
            env:
              - {name: ICAL_STORAGE, value: /shared/runs}
              - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
            # The driver reads the data here, and the object store counts against the limit too.
            resources:
              limits: {cpu: 2, memory: 8Gi}
            securityContext: *restricted-container
            volumeMounts: &mounts
              - {name: shared, mountPath: /shared}
        volumes: &volumes
          - name: shared
            persistentVolumeClaim: {claimName: shared}
  workerGroupSpecs:
    - groupName: cpu
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        metadata:
          labels:
            app.kubernetes.io/component: ray-worker
        spec:
          automountServiceAccountToken: false
          securityContext: *restricted-pod
          containers:
            - name: ray
              image: ical-ray
              # Ray counts its cores from the limits. The requests default to them.
              resources:
                limits: {cpu: 4, memory: 8Gi}
              securityContext: *restricted-container
              volumeMounts: *mounts
          volumes: *volumes
