-- `steps` of one hour, as they were kept. `read_ids` has the latest read of each of its five minutes.
steps AS (
    SELECT * EXCEPT (read_id, cluster, stored_at)
    FROM step_rows FINAL
    WHERE read_id IN {read_ids:Array(String)} AND read_id = {read_ids:Array(String)}[intDiv(toMinute(step), 5) + 1]
),
-- A large fleet has millions of pods, whose labels would cost more to read than all else.
(_namespace, _pod, _uid) -> (
    (_namespace, _pod) IN (SELECT seen_namespace, seen_pod FROM steps) OR _uid IN (SELECT seen_uid FROM steps WHERE seen_pod = '')
) AS may_be_in_steps
