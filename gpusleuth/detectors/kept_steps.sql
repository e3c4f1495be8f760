-- `steps` of one hour, as they were kept. `read_ids` has the latest read of each of its five minutes.
steps AS (
    SELECT * EXCEPT (read_id, cluster, stored_at)
    FROM step_rows FINAL
    WHERE read_id IN {read_ids:Array(String)} AND read_id = {read_ids:Array(String)}[intDiv(toMinute(step), 5) + 1]
)
