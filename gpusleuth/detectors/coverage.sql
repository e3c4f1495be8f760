-- The segments, cut every `cut_s`, for which each node gave readings.
SELECT
    node, min(first) AS since, max(last) AS until, min(minute) AS first_minute, max(minute) AS last_minute,
    groupUniqArrayArray(3)(stored) AS arrivals, max(crowd) AS most_holders, max(is_at_the_end)::Bool AS ends_a_step
FROM (
    SELECT
        node, intDiv(toUInt32(time), 60) AS minute,
        min(time) AS first, max(addMilliseconds(time, toInt64(step_s * 1000))) AS last,
        groupUniqArrayIf(3)(toUnixTimestamp64Micro(stored_at), abs(dateDiff('second', time, stored_at)) < 300) AS stored,
        max(length(holders)) AS crowd,
        max(addMilliseconds(time, toInt64(step_s * 1500))) >= toStartOfFiveMinutes(first) + 300 AS is_at_the_end,
        minute - row_number() OVER (PARTITION BY node ORDER BY minute) AS run
    FROM sample_rows
    WHERE cluster = {cluster:String} AND NOT approximate
        AND time >= {since:DateTime64(6, 'UTC')} AND time < {until:DateTime64(6, 'UTC')}
    GROUP BY node, minute
)
GROUP BY node, run, intDiv(minute * 60, {cut_s:UInt32})
ORDER BY first_minute
