-- As much of `usage` as a card's rate depends on. Who held it takes far longer to work out.
SELECT
    cluster, node, hour, model, 0. AS gpu_hours,
    nullIf(arrayMax(arrayMap(each -> ifNull(each, 0), holds.memory_total_mib)), 0) AS memory_total_mib
FROM usage_rows FINAL
WHERE notEmpty(holds.seconds)
