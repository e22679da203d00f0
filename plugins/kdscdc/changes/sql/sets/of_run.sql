{# The ids of a run's sets and of its batches' sets, how many keys they have of each table, and the fingerprints. #}
with sets as (
    select id from cdc.changed_key_sets
    where (run_id = %(run_id)s and dag_id = %(dag_id)s) or batch_ids && (select %(batch_ids)s::bigint[])
),

counts as (
    select table_name, sum(key_count) as keys from cdc.changed_keys
    where set_id = any(array(select id from sets))
    group by table_name
)

select
    array(select id from sets order by id),
    (select coalesce(json_object_agg(table_name, keys order by table_name), '{}') from counts),
    {{ fingerprints }}
