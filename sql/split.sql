-- screened -> splits (B.11), stratified by (group, label) cell.
-- Each cell's rows are shuffled and spread evenly over 0-1. Any stretch of that order then holds
-- the cells in proportion, so the splits are consecutive stretches of it.
CREATE TABLE splits AS
WITH spread AS (
    SELECT
        *,
        (row_number() OVER (cell ORDER BY md5('split' || ticket)) - 0.5) / count(*) OVER cell AS spot
    FROM screened
    WHERE dropped IS NULL
    WINDOW cell AS (PARTITION BY given_split, "group", label)
), lined_up AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY given_split ORDER BY spot, "group", label) AS turn,
        count(*) OVER (PARTITION BY given_split) AS total
    FROM spread
)
SELECT
    row_id, "group", label, ticket,
    coalesce(given_split, CASE
        WHEN turn <= round($test * total) THEN 'test'
        WHEN turn <= round($test * total) + round($validation * total) THEN 'validation'
        ELSE 'train'
    END) AS split
FROM lined_up;
