-- `holdings` has the rows of `steps`, each with what is known of its pod.
_name -> if(match(_name, '^[0-9.]+$'), _name, lower(splitByChar('.', _name)[1])) AS short,
-- A sample knows a pod by its name, or if its node agent could not find that, by its UID.
lives AS (
    SELECT
        arrayJoin([cityHash64(namespace, pod), cityHash64(pod_uid)]) AS key, created_at, ended_at,
        namespace AS known_namespace, pod AS known_pod, pod_uid AS known_uid, workload AS known_workload, labels,
        gpu_limit_mib, gpu_limit_fraction
    FROM pods
    WHERE cluster = {cluster:String} AND ifNull(ended_at >= {since:DateTime64(6, 'UTC')} - toIntervalDay(1), true)
        AND may_be_in_steps(namespace, pod, pod_uid)
),
holdings AS (
    SELECT
        *,
        multiIf(seen_pod != '', concat(seen_namespace, '/', seen_pod), seen_uid != '', seen_uid, concat(node, '/', process)) AS who,
        multiIf(seen_pod != '', seen_namespace, known_pod != '', known_namespace, seen_uid != '', '(unknown)', '') AS namespace,
        multiIf(seen_pod != '', seen_pod, known_pod != '', known_pod, seen_uid) AS pod,
        if(seen_uid != '', seen_uid, known_uid) AS pod_uid,
        if(known_workload != '', known_workload, pod) AS workload
    FROM steps
    ASOF LEFT JOIN lives
        ON if(seen_pod = '', cityHash64(seen_uid), cityHash64(seen_namespace, seen_pod)) = key AND until >= created_at
    WHERE unallocated OR (pod != '' AND ifNull(ended_at > since, true))
)
