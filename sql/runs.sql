-- records -> runs, and the schema in which view.sql shows the last run alone.
CREATE TABLE runs AS
SELECT * REPLACE (finished::TIMESTAMP AS finished, settings::JSON AS settings)
FROM records ORDER BY finished;

CREATE SCHEMA latest;
