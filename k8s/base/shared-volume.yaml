apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shared
spec:
  # The default class of most clusters cannot do this. Name one that can as storageClassName.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
