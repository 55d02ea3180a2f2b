-- One row for each cell of each study, with its test figures.
-- Every start of a study records all its cells again, so only the latest start is shown.
CREATE VIEW study_cells AS
WITH current AS (
    SELECT * FROM runs
    WHERE study IS NOT NULL AND study_run_id IS NOT NULL
    QUALIFY study_run_id = arg_max(study_run_id, finished) OVER (PARTITION BY study)
), figures AS (
    PIVOT (
        SELECT run_id, method, replace(metric, 'test/', '') AS metric,
            arg_max_null(value, starts_with(metric, 'test/')) AS value
        FROM metrics
        GROUP BY ALL
    )
    ON metric IN (
        'accuracy', 'balanced_accuracy', 'f1', 'auc', 'dp_gap', 'eo_gap', 'opportunity_gap',
        'dp_ratio', 'mutual_information', 'fpr_gap'
    )
    USING first(value)
)
SELECT * FROM current LEFT JOIN figures USING (run_id, method);
