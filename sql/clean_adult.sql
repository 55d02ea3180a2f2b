-- raw -> cleaned, with the fields of Figure 8. A "?" is kept as it is, as in the paper's row count.
CREATE TABLE cleaned AS
SELECT
    row_id,
    one_of(place, 'sex', sex, ['Female', 'Male']) AS "group",
    (one_of(place, 'income', rtrim(income, '.'), ['<=50K', '>50K']) = '>50K')::INTEGER AS label,
    CASE WHEN part = 1 THEN 'test' END AS given_split,
    NULL::VARCHAR AS excluded,
    MAP {
        'Age': whole(place, 'age', age)::VARCHAR,
        'Workclass': workclass,
        'Education': education,
        'Number of Years of Education': whole(place, 'education-num', "education-num")::VARCHAR,
        'Marital Status': "marital-status",
        'Occupation': occupation,
        'Relationship': relationship,
        'Race': race,
        'Gender': one_of(place, 'sex', sex, ['Female', 'Male']),
        'Capital Gain': whole(place, 'capital-gain', "capital-gain")::VARCHAR,
        'Capital Loss': whole(place, 'capital-loss', "capital-loss")::VARCHAR,
        'Hours Per Week': whole(place, 'hours-per-week', "hours-per-week")::VARCHAR,
        'Native Country': "native-country"
    } AS features
FROM raw;
