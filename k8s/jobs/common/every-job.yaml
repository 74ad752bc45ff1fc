apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: every-job
spec:
  # KubeRay retries only a job that has a cluster of its own.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  # KubeRay's own template would not pass restricted pod security.
  submitterPodTemplate:
    metadata:
      labels:
        app.kubernetes.io/component: ray-submitter
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
