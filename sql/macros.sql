-- Checks shared by the cleaning scripts. `place` says where a row stands in its file.

CREATE MACRO refuse(place, name, value, expected) AS
    error(format('{}: {} is "{}", but should be {}', place, name, value, expected));

CREATE MACRO number(place, name, value) AS CASE
    WHEN value IS NULL THEN NULL
    WHEN isfinite(try_cast(value AS DOUBLE)) THEN value::DOUBLE
    ELSE refuse(place, name, value, 'a number such as 12 or 3.5')
END;

CREATE MACRO whole(place, name, value) AS CASE
    WHEN value IS NULL THEN NULL
    WHEN try_cast(value AS DOUBLE) = try_cast(value AS BIGINT) THEN value::BIGINT
    ELSE refuse(place, name, value, 'a whole number')
END;

-- The entry of `allowed` that equals `value` but for letter case.
CREATE MACRO one_of(place, name, value, allowed) AS CASE
    WHEN value IS NULL THEN NULL
    ELSE coalesce(
        list_filter(allowed, lambda entry: lower(entry) = lower(value))[1],
        refuse(place, name, value, 'one of ' || array_to_string(allowed, ', '))
    )
END;

CREATE MACRO zero_or_one(place, name, value) AS
    one_of(place, name, whole(place, name, value)::VARCHAR, ['0', '1'])::INTEGER;
