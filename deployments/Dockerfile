# One image for the client, the servers and the workers. Build it from the top of a checkout:
#   docker build -f deployments/Dockerfile -t fairjudge:cpu .
#   docker build -f deployments/Dockerfile -t fairjudge:cuda --build-arg DEVICE=cuda .
FROM python:3.11-slim-bookworm

ARG DEVICE=cpu
ARG EXTRAS=postgres,s3,docker,kubernetes
ARG TORCH_CPU_INDEX=https://download.pytorch.org/whl/cpu

ENV PIP_NO_CACHE_DIR=1 \
    DO_NOT_TRACK=true \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    MLFLOW_DISABLE_TELEMETRY=true \
    HF_HUB_DISABLE_TELEMETRY=1

WORKDIR /opt/fairjudge
COPY constraints.txt ./
# PyPI's torch brings CUDA's libraries with it, so the host needs only NVIDIA's driver.
RUN case "$DEVICE" in \
        cpu) pip install --constraint constraints.txt --no-deps --index-url "$TORCH_CPU_INDEX" torch ;; \
        cuda) pip install --constraint constraints.txt torch ;; \
        *) echo "DEVICE is $DEVICE, but should be cpu or cuda." >&2; exit 1 ;; \
    esac
COPY . ./
RUN pip install --constraint constraints.txt ".[$EXTRAS]" && fairjudge --version

RUN useradd --create-home --uid 1000 fairjudge && install -d -o fairjudge /home/fairjudge/.cache
# Prefect's server copies its UI at the start, by default into site-packages, which only root may write.
ENV PREFECT_UI_STATIC_DIRECTORY=/home/fairjudge/.prefect-ui
USER 1000
WORKDIR /home/fairjudge
CMD ["fairjudge", "--help"]
