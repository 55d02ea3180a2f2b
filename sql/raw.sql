-- The files' rows as text, each with its place for error messages.
CREATE VIEW raw AS
SELECT parts.*, files.file || ', data row ' || parts.line AS place
FROM parts JOIN files USING (part);
