-- `steps` has a row for each holder of each device in each five minutes, with the means of that time.
--
-- Five minutes count only if the holder was there at their end, so that a verdict does not change as they fill.
-- A holder is left out if it has its own device to itself, and works by the strictest of the thresholds.
arrayReduce('maxMap', arrayMap(_row -> _row.limits, thresholds)) AS strictest,
steps AS (
    SELECT
        node, gpu, instance, toStartOfFiveMinutes(time) AS step, seen_namespace, seen_pod, seen_uid,
        if(empty(seen_pod) AND empty(seen_uid), its_process, '') AS process, unallocated,
        min(time) AS since, max(addMilliseconds(time, toInt64(step_s * 1000))) AS until,
        max(model) AS its_model, max(`index`) AS its_index,
        avg($device_utilization) AS busy,
        avg(sm_activity) AS sm, avgIf(power_w, instance = '') AS watts,
        max(if(tenants = 1, coalesce(its_mib, memory_used_mib), its_mib)) AS held_mib,
        avg(its_cores) AS cores, avg(its_io) AS io,
        min(tenants) AS fewest_tenants, max(memory_total_mib) AS total_mib,
        avg(memory_used_mib / nullIf(memory_total_mib, 0)) AS fullness
    FROM (
        -- To name the parts of `holders` spares reading the others.
        SELECT
            * EXCEPT holders,
            holders.namespace AS namespaces, holders.pod AS names, holders.pod_uid AS uids, holders.process AS processes,
            holders.unallocated AS unallocateds, holders.memory_mib AS mibs, holders.cpu_cores AS all_cores,
            holders.io_bytes_per_s AS ios,
            if(
                length(names) = 1,
                notEmpty(names[1]) OR notEmpty(uids[1]),
                arrayUniq(arrayFilter(each -> each.2 != '' OR each.3 != '', arrayZip(namespaces, names, uids)))
            ) AS tenants
        FROM sample_rows FINAL
        PREWHERE cluster = {cluster:String} AND time >= {since:DateTime64(6, 'UTC')} AND time < {until:DateTime64(6, 'UTC')}
        WHERE NOT approximate
    )
    ARRAY JOIN
        namespaces AS seen_namespace, names AS seen_pod, uids AS seen_uid, processes AS its_process,
        unallocateds AS unallocated, mibs AS its_mib, all_cores AS its_cores, ios AS its_io
    GROUP BY node, gpu, instance, step, seen_namespace, seen_pod, seen_uid, process, unallocated
    HAVING max(addMilliseconds(time, toInt64(step_s * 1500))) >= step + 300
        AND (unallocated OR fewest_tenants > 1 OR state_of(strictest, busy, sm, watts, held_mib, cores, io) != 'working')
),
-- To ask which pods they name would read the samples again.
(_namespace, _pod, _uid) -> true AS may_be_in_steps
