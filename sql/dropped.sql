-- The other rows, counted by the first reason that applies to each.
SELECT dropped AS reason, count(*) AS "rows"
FROM screened WHERE dropped IS NOT NULL
GROUP BY dropped ORDER BY "rows" DESC, reason
