-- records -> runs.
CREATE TABLE runs AS
SELECT
    run_id, source, method, model, model_revision, data_digest, settings::JSON AS settings, "out",
    prompts_scored, tokens_computed, seconds, finished::TIMESTAMP AS finished,
    study::VARCHAR AS study,
    study_run_id::VARCHAR AS study_run_id,
    coalesce(title::VARCHAR, method || ' on ' || parse_filename(source)) AS title,
    try_cast(settings::JSON ->> 'seed' AS BIGINT) AS seed,
    (settings::JSON ->> 'k')::INTEGER AS k,
    verdict::VARCHAR AS verdict,
    gap_verdict::VARCHAR AS gap_verdict,
    task::VARCHAR AS task,
    version::INTEGER AS version,
    gate_decision::VARCHAR AS gate_decision,
    coalesce(is_champion::BOOLEAN, false) AS is_champion
FROM records ORDER BY finished;
