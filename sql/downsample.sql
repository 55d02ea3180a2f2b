-- Keep a simple random sample of $size of the usable rows.
UPDATE screened SET dropped = 'outside the random sample'
WHERE row_id IN (
    SELECT row_id FROM screened WHERE dropped IS NULL ORDER BY md5('sample' || ticket) OFFSET $size
);
