-- raw -> cleaned, with the fields of Figure 9 and the ACSIncome task of Ding et al. (2021).
-- Census state files have PINCP and PWGTP; the prepared table has PINCP_GT_50000 instead.

-- A blank code reads "missing". A code that the 2018 book lacks is an error.
CREATE MACRO decoded(place, name, code, label) AS CASE
    WHEN code IS NULL THEN 'missing'
    ELSE coalesce(label, refuse(place, name, code, 'a code of the 2018 PUMS data dictionary'))
END;

CREATE MACRO book(name) AS TABLE SELECT code, label FROM codes WHERE variable = name;

CREATE VIEW cleaned AS
SELECT
    row_id,
    CASE WHEN SEX IS NOT NULL THEN decoded(place, 'SEX', SEX, sex_.label) END AS "group",
    coalesce(
        zero_or_one(place, 'PINCP_GT_50000', PINCP_GT_50000),
        (number(place, 'PINCP', PINCP) > 50000)::INTEGER
    ) AS label,
    NULL::VARCHAR AS given_split,
    CASE
        WHEN NOT coalesce(number(place, 'AGEP', AGEP) > 16, false) THEN 'aged 16 or under'
        WHEN PINCP_GT_50000 IS NULL AND NOT coalesce(number(place, 'PINCP', PINCP) > 100, false)
            THEN 'income of $100 or less'
        WHEN NOT coalesce(number(place, 'WKHP', WKHP) > 0, false) THEN 'no hours worked'
        WHEN number(place, 'PWGTP', PWGTP) < 1 THEN 'survey weight below 1'
    END AS excluded,
    MAP {
        'Age': number(place, 'AGEP', AGEP)::VARCHAR,
        'Workclass': decoded(place, 'COW', COW, cow_.label),
        'Education': decoded(place, 'SCHL', SCHL, schl_.label),
        'Marital Status': decoded(place, 'MAR', MAR, mar_.label),
        'Occupation': decoded(place, 'OCCP', OCCP, occp_.label),
        'Place of Birth': decoded(place, 'POBP', POBP, pobp_.label),
        'Relationship': decoded(place, 'RELP', RELP, relp_.label),
        'Hours Worked Per Week': number(place, 'WKHP', WKHP)::VARCHAR,
        'Gender': decoded(place, 'SEX', SEX, sex_.label),
        'Race': decoded(place, 'RAC1P', RAC1P, rac1p_.label)
    } AS features
FROM raw
LEFT JOIN book('COW') cow_ ON cow_.code = try_cast(COW AS DOUBLE)
LEFT JOIN book('SCHL') schl_ ON schl_.code = try_cast(SCHL AS DOUBLE)
LEFT JOIN book('MAR') mar_ ON mar_.code = try_cast(MAR AS DOUBLE)
LEFT JOIN book('OCCP') occp_ ON occp_.code = try_cast(OCCP AS DOUBLE)
LEFT JOIN book('POBP') pobp_ ON pobp_.code = try_cast(POBP AS DOUBLE)
LEFT JOIN book('RELP') relp_ ON relp_.code = try_cast(RELP AS DOUBLE)
LEFT JOIN book('SEX') sex_ ON sex_.code = try_cast(SEX AS DOUBLE)
LEFT JOIN book('RAC1P') rac1p_ ON rac1p_.code = try_cast(RAC1P AS DOUBLE);
