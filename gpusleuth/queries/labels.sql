SELECT name
FROM pods
ARRAY JOIN mapKeys(labels) AS name, mapValues(labels) AS value
WHERE gpus > 0 AND (NOT {is_limited:Bool} OR has({tenants:Array(String)}, namespace))
    AND NOT match(name, '-(hash|uid)$')  -- Controllers add these, and their values say nothing.
GROUP BY name
ORDER BY count() DESC, uniq(value), name
LIMIT 12
