-- A row for each pod that wasted a tenth of what it held, or is wasting it at the end.
-- Every row has the totals of all pods, and for their sake one may come that is not `is_listed`.
--
-- Thresholds are matched once for each pod and GPU, and not for each of its hours. A gap of up to ten minutes,
-- as between the last reading and a dump, does not hide the state around it.
toStartOfHour({since:Nullable(DateTime64(6, 'UTC'))}) AS wanted_since,
{until:Nullable(DateTime64(6, 'UTC'))} AS wanted_until,
{cluster:Nullable(String)} AS wanted_cluster,
{namespace:Nullable(String)} AS wanted_namespace,
{node:Nullable(String)} AS wanted_node,
devices AS (
    SELECT
        cluster, namespace, pod, pod_uid, node, gpu, instance, model, currency,
        max(workload) AS its_workload, max(workload_kind) AS its_kind, any(labels) AS its_labels,
        rows_for(cluster, node, model, namespace, its_workload, its_labels) AS matching,
        groupArray((
            hour, hours, gpu_hours, cost, estimated,
            utilization, sm_activity, if(instance = '', power_w, NULL), memory_mib, cpu_cores, io_bytes_per_s,
            activity = 'unobserved' AND hours <= 10 / 60, activity IN ('unknown', 'unobserved')
        )) AS readings
    FROM priced_usage
    WHERE allocated AND (wanted_since IS NULL OR hour >= wanted_since) AND (wanted_until IS NULL OR hour < wanted_until)
        AND (wanted_cluster IS NULL OR cluster = wanted_cluster)
        AND (wanted_namespace IS NULL OR namespace = wanted_namespace)
        AND (wanted_node IS NULL OR node = wanted_node)
    GROUP BY cluster, namespace, pod, pod_uid, node, gpu, instance, model, currency
),
judged AS (
    SELECT
        * EXCEPT readings,
        reading.1 AS hour, reading.2 AS span, reading.3 AS held, reading.4 AS paid, reading.5 AS is_guess,
        reading.6 AS busy, reading.9 AS held_mib, reading.10 AS cores, reading.12 AS is_brief_gap, reading.13 AS is_unread,
        state_of(limits, reading.6, reading.7, reading.8, reading.9, reading.10, reading.11) AS phase,
        phase NOT IN ('working', 'unknown') AS is_waste
    FROM (SELECT * EXCEPT (matching, its_labels), limits_of(matching) AS limits, arrayMap(each -> each.number, matching) AS numbers FROM devices)
    ARRAY JOIN readings AS reading
),
holders AS (
    SELECT
        cluster, namespace, pod, pod_uid, currency,
        max(its_workload) AS workload, max(its_kind) AS workload_kind,
        argMax(node, hour) AS last_node, argMax(model, hour) AS last_model, argMax(numbers, hour) AS matching,
        arraySort(groupUniqArrayIf(gpu, is_waste)) AS gpus,
        sum(held) AS held_gpu_hours,
        sumIf(held, is_unread) AS unread_gpu_hours,
        sumIf(held, is_waste) AS gpu_hours,
        sumIf(held, phase = 'idle') AS idle_gpu_hours,
        sumIf(held, phase = 'zombie') AS zombie_gpu_hours,
        sumIf(held, phase = 'starved') AS starved_gpu_hours,
        sumIf(held, phase = 'underused') AS underused_gpu_hours,
        sumIf(held, phase = 'hollow') AS hollow_gpu_hours,
        sumIf(held, phase = 'unknown') AS unknown_gpu_hours,
        arrayMax(sumMap([concat(gpu, instance)], [span * is_waste]).2) AS hours,
        if(countIf(is_waste AND paid IS NULL) = 0, sumIf(paid, is_waste), NULL) AS cost,
        avgWeightedIf(busy, span, is_waste) AS utilization,
        maxIf(held_mib, is_waste) AS memory_mib,
        avgWeightedIf(cores, span, is_waste) AS cpu_cores,
        maxIf(is_guess, is_waste) AS estimated,
        maxIf((hour, phase), NOT is_brief_gap).2 AS latest_state,
        maxOrNullIf(hour, phase = 'unknown' AND NOT is_brief_gap) AS last_unknown_at,
        maxOrNullIf(hour, phase = 'working') AS last_worked_at,
        maxOrNullIf(hour, phase NOT IN ('idle', 'zombie', 'unknown')) AS last_active_at,
        max((cluster, gpu, concat(namespace, '/', pod)) IN at_the_end OR (pod_uid != '' AND (cluster, gpu, pod_uid) IN at_the_end)) AS is_there
    FROM judged
    GROUP BY cluster, namespace, pod, pod_uid, currency
),
lives AS (
    SELECT
        cluster, pod_uid, max(JSONExtractString(created, 'owner')) AS owner,
        max(ifNull(ended_at < ifNull(wanted_until, ended_at + 1), false)) AS has_ended
    FROM pods
    GROUP BY cluster, pod_uid
)
SELECT
    * EXCEPT (last_node, last_model, is_there, has_ended),
    last_node AS node, last_model AS model,
    (is_there AND NOT has_ended)::Bool AS holding,
    gpu_hours / held_gpu_hours AS share,
    arrayMax([
        (idle_gpu_hours, 'idle'), (zombie_gpu_hours, 'zombie'), (starved_gpu_hours, 'starved'),
        (underused_gpu_hours, 'underused'), (hollow_gpu_hours, 'hollow')
    ]).2 AS state,
    gpu_hours > 0 AND (share >= 0.1 OR (holding AND latest_state NOT IN ('working', 'unknown'))) AS is_listed,
    sum(held_gpu_hours) OVER () AS all_held, sum(unread_gpu_hours) OVER () AS all_unread
FROM holders
LEFT JOIN lives USING (cluster, pod_uid)
QUALIFY is_listed OR row_number() OVER () = 1
ORDER BY cost DESC NULLS LAST, gpu_hours DESC, cluster, namespace, pod, pod_uid
