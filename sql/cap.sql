-- Keep $size rows of $split, stratified as in split.sql, but a row of every group however small.
-- A larger cap keeps a smaller one's rows.
UPDATE screened SET dropped = $reason
WHERE row_id IN (
    SELECT row_id FROM (
        SELECT
            *,
            (row_number() OVER (cell ORDER BY md5('cap' || ticket)) - 0.5) / count(*) OVER cell
                AS spot
        FROM splits
        WHERE split = $split
        WINDOW cell AS (PARTITION BY "group", label)
    )
    ORDER BY row_number() OVER (PARTITION BY "group" ORDER BY spot, label) > 1, spot, "group", label
    OFFSET $size
);
