-- How many samples have arrived for each five minutes of an hour, and how many more that name none.
SELECT arrayMap(step -> by_step[step], range(12)), total - arraySum(mapValues(by_step))
FROM (
    SELECT sumMap(steps) AS by_step, sum(arrived) AS total
    FROM sample_hours
    WHERE cluster = {cluster:String} AND hour = {hour:DateTime64(6, 'UTC')}
)
