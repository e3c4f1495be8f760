-- The waits for a GPU that ended in the period, each as its seconds in all and those of them in Kueue.
--
-- A job's pods are created when Kueue admits it, so their wait begins with the job's. Gated pods exist all along.
-- A Workload that no pod can be traced to counts by itself, and so does what was given up while it waited.
ended AS (
    SELECT
        cluster, namespace, workload, workload_kind, labels, queued_at, assumeNotNull(ended_at) AS left_at, admitted, queued,
        cityHash64(cluster, namespace, workload, queued_at) AS wait_id
    FROM queue_waits
    WHERE mapContains(moments, cluster) AND ended_at <= moment_of(cluster)
),
admissions AS (
    SELECT
        cluster, namespace, queued_at, left_at, wait_id,
        arrayJoin(if(empty(JSONExtract(queued, 'gated', 'Array(String)') AS gated), [workload], gated)) AS waiter
    FROM ended
    WHERE admitted
),
pod_waits AS (
    SELECT
        waited.*,
        admissions.wait_id != 0 AND created_at <= admissions.left_at + toIntervalMinute(5) AS was_queued,
        if(was_queued, admissions.wait_id, 0) AS wait_id,
        dateDiff('second', if(was_queued, least(created_at, admissions.queued_at), created_at), until) AS all_s,
        if(was_queued, dateDiff('second', admissions.queued_at, admissions.left_at), NULL) AS kueue_s
    FROM (
        SELECT
            cluster, namespace, workload, workload_kind, labels, node, created, created_at, requested,
            assumeNotNull(ifNull(scheduled_at, ended_at)) AS until,
            if((cluster, namespace, pod) IN (SELECT cluster, namespace, waiter FROM admissions), pod, workload) AS waiter
        FROM pods
        LEFT JOIN pod_claims USING (cluster, pod_uid)
        WHERE mapContains(moments, cluster) AND ifNull(scheduled_at, ended_at) <= moment_of(cluster)
            AND (gpus > 0 OR notEmpty(requested) OR arrayExists(device -> match(device, '^gpu[.](nvidia|amd)[.]com/'), devices))
    ) AS waited
    ASOF LEFT JOIN admissions
        ON waited.cluster = admissions.cluster AND waited.namespace = admissions.namespace
        AND waited.waiter = admissions.waiter AND waited.until >= admissions.left_at
),
all_waits AS (
    SELECT
        cluster, namespace, workload, workload_kind, labels, node, until, all_s, kueue_s, wait_id, false AS is_queued,
        if(node = '', JSONExtractRaw(created, 'constraints'), '') AS constraints,
        if(node = '', mapUpdate(JSONExtract(created, 'resources', 'Map(String, Float64)'), requested), map()) AS resources
    FROM pod_waits
    UNION ALL
    SELECT
        cluster, namespace, workload, workload_kind, labels, '', left_at, dateDiff('second', queued_at, left_at) AS queued_s, queued_s, wait_id, true,
        JSONExtractRaw(arrayFirst(each -> match(each, '"(nvidia|amd)[.]com/'), JSONExtractArrayRaw(queued, 'pod_sets')) AS pod_set, 'constraints'),
        JSONExtract(pod_set, 'resources', 'Map(String, Float64)')
    FROM ended
    WHERE admitted OR NOT JSONHas(queued, 'gated', 1)
)
SELECT
    cluster, namespace, class_of(namespace, workload, workload_kind, labels) AS workload_class, node,
    constraints, resources, is_queued, groupArray(greatest(all_s, 0)) AS waits_s, groupArray(kueue_s) AS kueue_waits_s
FROM (SELECT * FROM all_waits QUALIFY is_queued = min(is_queued) OVER (PARTITION BY wait_id))
WHERE wanted_since IS NULL OR until >= wanted_since
GROUP BY cluster, namespace, workload_class, node, constraints, resources, is_queued
