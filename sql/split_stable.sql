-- screened -> splits, where a row's split depends on nothing but the row. So it holds as the file
-- grows, is reordered or has a label corrected. Letter case, the spelling of numbers and the order
-- of columns do not count. Identical rows are numbered, so that they spread over the splits.
CREATE TABLE splits AS
WITH spelled AS (
    SELECT
        screened.*,
        md5(to_json(list_transform(
            list_sort(map_entries(features)),
            lambda f: coalesce(try_cast(f.value AS DOUBLE)::VARCHAR, lower(f.value))
        ))::VARCHAR) AS content
    FROM screened JOIN cleaned USING (row_id)
    WHERE dropped IS NULL
), drawn AS (
    SELECT
        *,
        md5(content || row_number() OVER (PARTITION BY content, label, given_split ORDER BY row_id))
            AS lot,
        ('0x' || lot[:8])::UBIGINT / 2 ** 32 AS spot
    FROM spelled
)
SELECT
    row_id, "group", label, ticket,
    coalesce(given_split, CASE
        WHEN spot < $test THEN 'test'
        WHEN spot < $test + $validation THEN 'validation'
        ELSE 'train'
    END) AS split
FROM drawn;
