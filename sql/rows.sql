-- The rows that a run uses.
SELECT row_id, splits.split, cleaned."group", cleaned.label, cleaned.features
FROM screened JOIN splits USING (row_id) JOIN cleaned USING (row_id)
WHERE screened.dropped IS NULL
ORDER BY row_id
