# The whole stack on one host: a bucket, Prefect, MLflow and a worker for each pool.
#   export STACK_PASSWORD=...    # eight or more letters and digits of your choice
#   docker compose -f deployments/compose.yaml --profile cpu up --build    # or --profile cuda
name: fairjudge

x-fairjudge: &fairjudge
  image: fairjudge:cpu
  pull_policy: never
  restart: unless-stopped

x-environment: &environment
  PREFECT_API_URL: http://prefect:4200/api
  MLFLOW_TRACKING_URI: http://mlflow:5000
  AWS_ENDPOINT_URL: http://bucket:9000
  AWS_ACCESS_KEY_ID: fairjudge
  AWS_SECRET_ACCESS_KEY: ${STACK_PASSWORD:?Set STACK_PASSWORD to a password of your choice}
  AWS_EC2_METADATA_DISABLED: "true"

x-worker: &worker
  <<: *fairjudge
  environment: *environment
  # Your own variables for the workers, such as PGPASSWORD and HF_TOKEN.
  env_file: [{path: .env, required: false}]
  volumes: [cache:/home/fairjudge/.cache]
  depends_on:
    deploy: {condition: service_completed_successfully}
    mlflow: {condition: service_healthy}

x-patient: &patient {interval: 5s, timeout: 5s, retries: 60}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_DB: prefect, POSTGRES_PASSWORD: "${STACK_PASSWORD}"}
    configs: [{source: databases, target: /docker-entrypoint-initdb.d/databases.sql}]
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {<<: *patient, test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]}

  bucket:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    entrypoint: [sh, -c, mkdir -p /data/fairjudge && exec minio server /data]
    environment: {MINIO_ROOT_USER: fairjudge, MINIO_ROOT_PASSWORD: "${STACK_PASSWORD}", MINIO_UPDATE: "off"}
    volumes: [bucket:/data]
    ports: ["127.0.0.1:9000:9000"]

  prefect:
    <<: *fairjudge
    build: {context: .., dockerfile: deployments/Dockerfile}
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://postgres:${STACK_PASSWORD}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
    ports: ["127.0.0.1:4200:4200"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      <<: *patient
      test: [CMD, python, -c, "import requests; requests.get('http://127.0.0.1:4200/api/health').raise_for_status()"]

  mlflow:
    <<: *fairjudge
    command: >
      mlflow server --host 0.0.0.0 --port 5000 --workers 2
      --allowed-hosts mlflow:5000,127.0.0.1:5000,localhost:5000
      --artifacts-destination /home/fairjudge/.cache/artifacts
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://postgres:${STACK_PASSWORD}@postgres/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: [artifacts:/home/fairjudge/.cache]
    ports: ["127.0.0.1:5000:5000"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      <<: *patient
      test: [CMD, python, -c, "import requests; requests.get('http://127.0.0.1:5000/health').raise_for_status()"]

  deploy:
    <<: *fairjudge
    restart: "no"
    command: fairjudge deploy
    environment: *environment
    depends_on: {prefect: {condition: service_healthy}}

  cpu-worker:
    <<: *worker
    command: prefect worker start --pool fairjudge-cpu

  gpu-worker:
    <<: *worker
    profiles: [cuda]
    image: fairjudge:cuda
    build: {context: .., dockerfile: deployments/Dockerfile, args: {DEVICE: cuda}}
    command: prefect worker start --pool fairjudge-gpu --limit 1
    deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]}}}

  gpu-worker-without-gpu:
    <<: *worker
    profiles: [cpu]
    command: prefect worker start --pool fairjudge-gpu --limit 1

configs:
  databases: {content: CREATE DATABASE mlflow;}

volumes: {postgres: {}, bucket: {}, artifacts: {}, cache: {}}
