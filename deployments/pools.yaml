# What `fairjudge deploy` registers with Prefect.
pools:
  fairjudge-cpu: Reading, splitting, the jury, pruning and recording. Its runs wait on the GPU pool.
  fairjudge-gpu: Embedding, selection and evaluation. Start one worker for each GPU, with --limit 1.

# Set in every run. The automation below takes three missed heartbeats for a crash.
environment:
  PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"

deployments:
  - flow: fairjudge.flows.select.select_flow
    pool: fairjudge-cpu
    parameters: {pooled: true}
  - flow: fairjudge.flows.study.study_flow
    pool: fairjudge-cpu
    parameters: {pooled: true, overrides: {}}
  - flow: fairjudge.flows.gpu_stage.gpu_stage_flow
    pool: fairjudge-gpu
    parameters: {}

# One deployment of this for each task file.
refresh:
  flow: fairjudge.flows.refresh.refresh_flow
  pool: fairjudge-cpu
  parameters: {pooled: true}

# And of this, if the task file has a section `predict`.
predict:
  flow: fairjudge.flows.predict.predict_flow
  pool: fairjudge-cpu
  parameters: {pooled: true}

# Or only of this, for a task file that names a `prediction` column.
audit:
  flow: fairjudge.flows.audit.audit_flow
  pool: fairjudge-cpu
  parameters: {}

automations:
  - name: fairjudge-crash-silent-runs
    description: A run whose machine dies stays Running, and its parent would wait for ever.
    trigger:
      type: event
      posture: Proactive
      match: {prefect.resource.id: "prefect.flow-run.*"}
      match_related: {prefect.resource.id: prefect.tag.fairjudge}
      for_each: [prefect.resource.id]
      after: [prefect.flow-run.heartbeat]
      expect: ["prefect.flow-run.*"]
      threshold: 1
      within: 90
    actions:
      - type: change-flow-run-state
        state: CRASHED
        message: It sent no heartbeat for 90 seconds.
