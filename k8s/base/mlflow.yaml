apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector:
    app.kubernetes.io/component: mlflow
  ports:
    - {name: http, port: 5000}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mlflow-artifacts
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 50Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  strategy:
    type: Recreate  # a second pod on another node could not mount the volume
  selector:
    matchLabels:
      app.kubernetes.io/component: mlflow
  template:
    metadata:
      labels:
        app.kubernetes.io/component: mlflow
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would set $MLFLOW_PORT, which MLflow reads, to a URL
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: ical-ray
          command: [mlflow, server]
          args:
            - --host=0.0.0.0
            - --port=5000
            - --workers=2
            - --backend-store-uri=postgresql+psycopg://mlflow@postgres/mlflow
            - --artifacts-destination=/artifacts
            # MLflow's own list refuses a Service's name with 403. The last two are for port-forwarding.
            - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
          env:
            # Not in the URI, so that it shows in no process list and may hold any character.
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: postgres, key: password}
            # The job runners serve MLflow's LLM features only, and each is a Python process.
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
          ports:
            - {name: http, containerPort: 5000}
          # The first start waits for PostgreSQL and creates the tables.
          startupProbe:
            <<: &health
              httpGet: {path: /health, port: http}
              timeoutSeconds: 5
            failureThreshold: 30
          readinessProbe: *health
          livenessProbe:
            <<: *health
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: artifacts, mountPath: /artifacts}
      volumes:
        - name: artifacts
          persistentVolumeClaim: {claimName: mlflow-artifacts}
