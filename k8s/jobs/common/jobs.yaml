# A retry repeats the entrypoint, and it is `name=` that makes it resume.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  labels: {job: train}
spec:
  entrypoint: python -m ical_ray train data.name=digits loss.name=ical scaling.workers=2 name=digits
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: compare
  labels: {job: compare}
spec:
  entrypoint: python -m ical_ray compare data.name=digits 'compare.losses=[softmax,ical]' name=digits-comparison
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
  labels: {job: tune}
spec:
  entrypoint: python -m ical_ray tune /app/tune_spaces/lambda_vs_margin.yaml name=digits-search
