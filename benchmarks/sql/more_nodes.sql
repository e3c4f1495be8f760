-- The samples of one minute again, from other nodes and cards, as if each had been stored as it was taken.
INSERT INTO sample_rows
SELECT sample_rows.* REPLACE (
    concat('copy-', toString(number), '-', node) AS node,
    concat(gpu, '-', toString(number)) AS gpu,
    time + toIntervalSecond(1) AS stored_at
)
FROM (
    SELECT * FROM sample_rows
    WHERE startsWith(node, 'gpu-') AND time BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
) AS sample_rows
CROSS JOIN numbers({copies:UInt32}) AS copies
