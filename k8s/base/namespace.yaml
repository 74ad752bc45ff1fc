apiVersion: v1
kind: Namespace
metadata:
  name: ical
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # Enforcement sees only pods. This warns when their Deployment is applied.
    pod-security.kubernetes.io/warn: restricted
