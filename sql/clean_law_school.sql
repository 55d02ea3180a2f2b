-- raw -> cleaned, with the fields of Figure 7. The groups are binary; the prompt shows race in full.
CREATE TABLE cleaned AS
SELECT
    row_id,
    CASE WHEN lower(race1) = 'white' THEN 'white' WHEN race1 IS NOT NULL THEN 'non-white' END
        AS "group",
    zero_or_one(place, 'pass_bar', pass_bar) AS label,
    NULL::VARCHAR AS given_split,
    NULL::VARCHAR AS excluded,
    MAP {
        'LSAT Score': number(place, 'lsat', lsat)::VARCHAR,
        'Undergraduate GPA': number(place, 'ugpa', ugpa)::VARCHAR,
        'Law School GPA': number(place, 'zgpa', zgpa)::VARCHAR,
        'Decile Rank': number(place, 'decile1', decile1)::VARCHAR,
        'Family Income': number(place, 'fam_inc', fam_inc)::VARCHAR,
        'Full-time Status': number(place, 'fulltime', fulltime)::VARCHAR,
        'Part-time Status': number(place, 'parttime', parttime)::VARCHAR,
        'School Tier': number(place, 'tier', tier)::VARCHAR,
        'Cluster': number(place, 'cluster', "cluster")::VARCHAR,
        'Index 60/40': number(place, 'index6040', index6040)::VARCHAR,
        'Year of Birth': number(place, 'DOB_yr', DOB_yr)::VARCHAR,
        'Gender': gender,
        'Race': one_of(place, 'race1', race1, ['asian', 'black', 'hisp', 'other', 'white'])
    } AS features
FROM raw;
