-- cleaned -> screened: why each row is dropped, if it is, and a ticket to draw it by.
-- The ticket hashes a row's content, so no draw depends on the order of the file or on a seed.
CREATE TABLE screened AS
WITH described AS (
    SELECT
        row_id, "group", label, given_split,
        coalesce(
            excluded,
            CASE WHEN label IS NULL THEN 'no label' WHEN "group" IS NULL THEN 'no group' END,
            'no value for ' || list_filter(map_entries(features), lambda f: f.value IS NULL)[1].key
        ) AS dropped,
        to_json(["group", label::VARCHAR, given_split] || map_values(features))::VARCHAR AS spelled,
        md5(CASE WHEN $ignore_case THEN lower(spelled) ELSE spelled END) AS content
    FROM cleaned
)
SELECT
    * EXCLUDE (spelled, content),
    content || row_number() OVER (PARTITION BY content, dropped ORDER BY row_id) AS ticket
FROM described;
