-- The GPU-hours in a report's scope.
WITH
    toStartOfHour({since:Nullable(DateTime64(6, 'UTC'))}) AS wanted_since,
    {until:Nullable(DateTime64(6, 'UTC'))} AS wanted_until,
    {cluster:Nullable(String)} AS wanted_cluster,
    {namespace:Nullable(String)} AS wanted_namespace,
    {node:Nullable(String)} AS wanted_node
SELECT sum(gpu_hours)
FROM usage
WHERE (wanted_since IS NULL OR hour >= wanted_since) AND (wanted_until IS NULL OR hour < wanted_until)
    AND (wanted_cluster IS NULL OR cluster = wanted_cluster)
    AND (wanted_namespace IS NULL OR namespace = wanted_namespace)
    AND (wanted_node IS NULL OR node = wanted_node)
