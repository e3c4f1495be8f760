-- Each incident's own `gpu_hours_lost`, spread over its pods and the hours in which they were lost.
-- `share` is the part of its request that an older incident counted, and 0 where the loss is in parts of cards.
-- `spans` are the (since, until) of the loss in its hour, in seconds. It `is_upper_bound` if no checkpoint is known.
-- What no pod lost, as with Spark's failed tasks, is in the hour when the incident began, and has no pod.
CREATE VIEW _losses AS
WITH
    failures AS (
        SELECT
            cluster, id AS incident, affected.namespace AS namespace, affected.name AS pod, affected.uid AS pod_uid,
            affected.workload AS workload, affected.gpu_hours_lost AS gpu_hours_lost,
            greatest(JSONExtractFloat(pod_json, 'device_hours_lost'), affected.gpu_hours_lost) AS device_hours,
            toFloat64(ifNull(affected.failed_at, started_at)) / 3600 AS lost_at,
            JSONExtract(pod_json, 'lost_spans', 'Array(Tuple(String, String, Float64))') AS lost_spans,
            JSONExtractString(pod_json, 'lost_since') = 'start' OR NOT JSONHas(pod_json, 'lost_since') AS is_upper_bound
        FROM incident_parts FINAL
        ARRAY JOIN pods AS affected, pods_json AS pod_json
        WHERE state IN ('open', 'resolved') AND affected.gpu_hours_lost > 0
    ),
    -- `pods` has these too, but also finds out when each pod ended, which takes a join.
    known_pods AS (SELECT * FROM pod_rows FINAL WHERE created_at IS NOT NULL),
    failed AS (
        SELECT
            cluster, namespace, pod, pod_uid, node, app_id, JSONExtract(created, 'labels', 'Map(String, String)') AS labels, gpus,
            toFloat64(assumeNotNull(ifNull(scheduled_at, created_at))) / 3600 AS born
        FROM known_pods
        WHERE pod_uid IN (SELECT pod_uid FROM failures)
    ),
    -- An older incident has no spans, so its one is worked out. A pod with a DRA claim asks for no number of GPUs.
    claimed AS (
        SELECT cluster, seen.1 AS namespace, seen.2 AS pod, uniqExact(gpu) AS cards
        FROM usage_rows
        ARRAY JOIN arrayZip(holds.namespace, holds.pod) AS seen
        WHERE node IN (SELECT node FROM known_pods WHERE gpus = 0 AND pod_uid IN (SELECT pod_uid FROM failures WHERE empty(lost_spans)))
        GROUP BY ALL
    ),
    periods AS (
        SELECT
            *,
            device_hours / if(gpus > 0, gpus, toFloat64(greatest(cards, 1))) AS lasted,
            greatest(born, lost_at - lasted) AS began,
            arrayJoin(if(empty(lost_spans), [(began, began + lasted, 1.)], arrayMap(each -> (
                toFloat64(parseDateTime64BestEffort(each.1, 6, 'UTC')) / 3600,
                toFloat64(parseDateTime64BestEffort(each.2, 6, 'UTC')) / 3600,
                each.3 / arraySum(lost_spans.3)
            ), lost_spans))) AS span,
            span.1 AS begins, span.2 AS ends
        FROM (SELECT * FROM failures LEFT JOIN failed USING (cluster, namespace, pod, pod_uid)) AS known
        LEFT JOIN claimed USING (cluster, namespace, pod)
    )
SELECT
    cluster, incident, toDateTime(nth * 3600, 'UTC') AS hour, node, namespace, pod, pod_uid,
    if(workload != '', workload, pod) AS workload, app_id, labels, gpus,
    if(empty(lost_spans), gpu_hours_lost / device_hours, 0) AS share, is_upper_bound,
    groupArray((greatest(toFloat64(nth), begins) * 3600, least(toFloat64(nth + 1), ends) * 3600)) AS spans,
    sum(gpu_hours_lost * span.3 * (least(toFloat64(nth + 1), ends) - greatest(toFloat64(nth), begins)) / (ends - begins)) AS lost_gpu_hours
FROM periods
ARRAY JOIN range(toInt32(floor(begins + 1e-9)), toInt32(ceil(ends - 1e-9))) AS nth
GROUP BY ALL
UNION ALL
SELECT
    cluster, id, toStartOfHour(any(started_at)), min(short_nodes[1]), ifNull((anyIf(spark[1], part = 0) AS app).3, '(unknown)'),
    '', '', app.2, app.1, map(), 0., 1., false, [], max(gpu_hours_lost) - sum(arraySum(pods.gpu_hours_lost)) AS rest
FROM incident_parts FINAL
WHERE state IN ('open', 'resolved') AND gpu_hours_lost > 0
GROUP BY cluster, id, version
-- Each pod's figure is rounded to a thousandth.
HAVING min(part) = 0 AND rest > 0.0005 * (sum(arrayCount(each -> each > 0, pods.gpu_hours_lost)) + 1)
