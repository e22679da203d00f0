{# The targets whose table is gone, or has lost a column, its type or its collation, with the fields of `Tampered`. #}
select t.name, stored.oid is null, json_object_agg(made.name, now.kind order by made.name)
from cdc.targets as t
cross join lateral (select to_regclass(format('curated.%%I', t.name)) as oid) as stored
cross join lateral (
    select pair ->> 0, pair ->> 1 from jsonb_array_elements(t.layout -> 'columns') as pair
    union all
    select 'source_database', 'text'
    union all
    select * from (values ('source_lsn', 'bigint'), ('deleted_at', 'timestamp with time zone'), ('_revision', 'bigint')) as own
    where (t.layout -> 'documents')::boolean
) as made (name, kind)
left join lateral (
    select
        format_type(atttypid, atttypmod)
        || case when strpos(made.kind, ' collate ') > 0 then ' collate ' || attcollation::regcollation else '' end as kind
    from pg_attribute
    where attrelid = stored.oid and attname = made.name and not attisdropped
) as now on true
where t.name = any(%(targets)s) and now.kind is distinct from made.kind
group by t.name, stored.oid
