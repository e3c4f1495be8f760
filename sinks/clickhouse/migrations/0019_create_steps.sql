-- `steps` splits `arrived` by the hour's five minutes, 0 to 11, with 12 for the samples of the hours around it.
-- What it leaves out may be of any of them.
ALTER TABLE sample_hours
    ADD COLUMN IF NOT EXISTS steps SimpleAggregateFunction(sumMap, Map(UInt8, UInt64)),
    ADD COLUMN IF NOT EXISTS stored_at SimpleAggregateFunction(max, DateTime64(6, 'UTC')) DEFAULT now64(6);

ALTER TABLE sample_hours MODIFY TTL toDateTime(stored_at + toIntervalDay(800));

-- A part is in order of GPU, so to read five minutes of it is to read all of it. So parts stay under 128 MiB, of
-- which 100,000 GPUs fill hundreds in a day. A day that has had no new part for six hours becomes one part.
ALTER TABLE sample_rows MODIFY SETTING
    max_bytes_to_merge_at_max_space_in_pool = 134217728,
    parts_to_delay_insert = 5000,
    parts_to_throw_insert = 10000,
    min_age_to_force_merge_seconds = 21600,
    min_age_to_force_merge_on_partition_only = 1,
    enable_max_bytes_limit_for_min_age_to_force_merge = 0;

-- What `evaluate` has read of a large fleet's recent samples. The columns between `cluster` and `stored_at` are
-- those of gpusleuth/detectors/sampled_steps.sql, in order.
CREATE TABLE IF NOT EXISTS step_rows (
    read_id LowCardinality(String),
    cluster LowCardinality(String),
    node String,
    gpu String,
    instance String,
    step DateTime('UTC'),
    seen_namespace String,
    seen_pod String,
    seen_uid String,
    process String,
    unallocated Bool,
    since DateTime64(6, 'UTC'),
    until DateTime64(6, 'UTC'),
    its_model String,
    its_index Nullable(Int32),
    busy Nullable(Float64),
    sm Nullable(Float64),
    watts Nullable(Float64),
    held_mib Nullable(Float64),
    cores Nullable(Float64),
    io Nullable(Float64),
    fewest_tenants UInt32,
    total_mib Nullable(Float64),
    fullness Nullable(Float64),
    stored_at DateTime('UTC')
)
ENGINE = ReplacingMergeTree
PARTITION BY toDate(stored_at)
ORDER BY (read_id, node, gpu, instance, step, seen_namespace, seen_pod, seen_uid, process, unallocated)
TTL stored_at + toIntervalHour(24)
SETTINGS ttl_only_drop_parts = 1;
