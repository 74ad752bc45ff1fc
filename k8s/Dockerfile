# docker build --file k8s/Dockerfile --tag ical-ray:cuda .
# docker build --file k8s/Dockerfile --tag ical-ray:cpu --build-arg TORCH_INDEX_URL=... .
#
# One image serves Ray's pods and MLflow, so that their versions cannot differ. No virtual environment: KubeRay replaces
# the command, and needs `ray` and `python` on the PATH of any shell.
FROM python:3.11-slim

# train.compile needs a compiler when it runs.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*

# The libraries come before the source, so that a change to the source rebuilds none of their gigabytes.
WORKDIR /src
COPY constraints.txt ./
# PyTorch's default build is the one for CUDA, and brings CUDA's libraries. Its own indexes lack the other pins.
ARG TORCH_INDEX_URL=
RUN pip install --no-cache-dir --constraint constraints.txt --no-deps \
      ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"} torch torchvision
COPY pyproject.toml ./
RUN python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
      > requirements.txt \
 && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt 'psycopg[binary]>=3.2,<4'
COPY README.md LICENSE ./
COPY ical_ray ical_ray
RUN pip install --no-cache-dir --no-deps . && pip check

WORKDIR /app
ENV HF_HUB_CACHE=/app/encoders
ARG MORE_ENCODERS=
COPY k8s/load_encoders.py ./
RUN python load_encoders.py $MORE_ENCODERS
COPY jobs jobs
COPY tune_spaces tune_spaces

RUN useradd --uid 1000 --user-group --create-home ical
USER 1000:1000
ENV HF_HUB_OFFLINE=1 RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true PYTHONUNBUFFERED=1
# Some clouds mount NVIDIA's driver here, and leave it to the image to look.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Again as a pod will, so that a missing or unreadable file fails the build and not a job.
RUN python load_encoders.py $MORE_ENCODERS

CMD ["ical", "--help"]
