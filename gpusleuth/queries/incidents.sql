-- A filter's line is left out unless it is given. Bodies are read only for the chosen incidents.
WITH
    {namespaces:Array(String)} AS wanted_namespaces,
    _name -> empty(wanted_namespaces) OR has(wanted_namespaces, _name) AS is_wanted,
    (_text, _namespace, _own) -> is_wanted(_namespace) AND has([_own, concat(_namespace, '/', _own)], _text) AS is_named,
    -- Either finds by an index those of which some version could pass, without reading the rest of the history.
    in_states AS (
        SELECT cluster, id
        FROM incident_parts
        WHERE state IN {states:Array(String)}
            AND startsWith(id, {id_prefix:String})
    ),
    started AS (
        SELECT cluster, id
        FROM incident_starts
        WHERE started_at >= {floor:Nullable(DateTime64(6, 'UTC'))}
            AND started_at <= {after_time:DateTime64(6, 'UTC')}
            AND started_at <= {until:DateTime64(6, 'UTC')}
    ),
    parts AS (SELECT cluster, id, version, short_nodes, pods, spark FROM incident_parts FINAL WHERE (cluster, id) IN $candidates),
    -- A pod may be in any part. The name and the namespace must be those of one pod or application.
    (_text, _pods) -> arrayExists(pod -> is_named(_text, pod.namespace, pod.name), _pods) AS has_pod,
    (_text, _pods, _spark) -> arrayExists(pod -> is_named(_text, pod.namespace, pod.workload), _pods) OR arrayExists(
        app -> has([app.name, app.app_id, concat(app.namespace, '/', app.name)], _text)
            AND (is_wanted(ifNull(app.namespace, '')) OR app.namespace IS NULL),
        _spark
    ) AS has_workload,
    (_names, _pods, _spark) -> arrayExists(pod -> pod.namespace != '' AND has(_names, pod.namespace), _pods)
        OR arrayExists(app -> ifNull(app.namespace, '') != '' AND has(_names, app.namespace), _spark) AS has_namespace,
    (
        SELECT groupArray((cluster, id))
        FROM (
            SELECT cluster, id
            FROM incident_parts FINAL
            WHERE (cluster, id) IN $candidates AND part = 0 AND has({states:Array(String)}, state)
                AND started_at >= {floor:Nullable(DateTime64(6, 'UTC'))}
                AND started_at <= {until:DateTime64(6, 'UTC')}
                AND started_at <= {after_time:DateTime64(6, 'UTC')}
                AND (started_at < {after_time:DateTime64(6, 'UTC')} OR [toString(cluster), id] > {after_place:Array(String)})
                AND {since:DateTime64(6, 'UTC')} <= greatest(last_seen_at, if(state = 'open', now64(6), ifNull(resolved_at, last_seen_at)))
                AND cluster = {cluster:String}
                AND has({causes:Array(String)}, cause)
                AND arrayExists(pattern -> ifNull(diagnosis ILIKE pattern, false), {diagnoses:Array(String)})
                AND has({owners:Array(String)}, owner)
                AND has({retries:Array(String)}, retry)
                AND has({severities:Array(String)}, severity)
                AND has(gpus, {gpu:String})
                AND arrayExists(app -> app.app_id = {app_id:String}, spark)
                AND (cluster, id, version) IN (SELECT cluster, id, version FROM parts WHERE has(short_nodes, {node:String}))
                AND (cluster, id, version) IN (SELECT cluster, id, version FROM parts WHERE has_namespace({namespaces:Array(String)}, pods, spark))
                AND (cluster, id, version) IN (SELECT cluster, id, version FROM parts WHERE has_workload({workload:String}, pods, spark))
                AND (cluster, id, version) IN (SELECT cluster, id, version FROM parts WHERE has_pod({pod:String}, pods))
            ORDER BY started_at DESC, cluster, id
            LIMIT ifNull({limit:Nullable(UInt32)}, 4294967295)
        )
    ) AS chosen
SELECT body
FROM all_incidents
WHERE (cluster, id) IN (SELECT arrayJoin(chosen))
ORDER BY started_at DESC, cluster, id
