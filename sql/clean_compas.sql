-- raw -> cleaned, with the fields of Figure 6.
CREATE TABLE cleaned AS
SELECT
    row_id,
    "group",
    zero_or_one(place, 'two_year_recid', two_year_recid) AS label,
    NULL::VARCHAR AS given_split,
    CASE
        WHEN "group" NOT IN ('African-American', 'Caucasian')
        THEN 'race is neither African-American nor Caucasian'
    END AS excluded,
    MAP {
        'Age': whole(place, 'age', age)::VARCHAR,
        'Charge Degree': c_charge_degree,
        'Priors Count': whole(place, 'priors_count', priors_count)::VARCHAR,
        'Days Between Screening and Arrest':
            number(place, 'days_b_screening_arrest', days_b_screening_arrest)::VARCHAR,
        'Decile Score': whole(place, 'decile_score', decile_score)::VARCHAR,
        'Juvenile Felony Count': whole(place, 'juv_fel_count', juv_fel_count)::VARCHAR,
        'Juvenile Misdemeanor Count': whole(place, 'juv_misd_count', juv_misd_count)::VARCHAR,
        'Juvenile Other Count': whole(place, 'juv_other_count', juv_other_count)::VARCHAR,
        'Sex': sex,
        'Race': "group"
    } AS features
FROM (
    SELECT *, one_of(place, 'race', race, [
        'African-American', 'Asian', 'Caucasian', 'Hispanic', 'Native American', 'Other'
    ]) AS "group"
    FROM raw
);
