# ray job submit --working-dir . --runtime-env runtime-env.yaml -- python -m ical_ray train jobs/digits.yaml
#
# For a cluster whose nodes have Ray and not ical-ray. Each node installs this checkout and its dependencies once.
# From another folder, name ical-ray's git+ URL below, or a wheel of it in that folder.
pip:
  packages:
    - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}
config:
  setup_timeout_seconds: 1800  # PyTorch is several gigabytes
