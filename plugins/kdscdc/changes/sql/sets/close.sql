{# Counts a set's keys and makes it pending for each target that reads what changed, or drops it if it is empty. #}
with changes as materialized (
    select table_name, changed_columns, key_count from cdc.changed_keys where set_id = %(id)s
),

counted as (
    update cdc.changed_key_sets set key_count = (select sum(key_count) from changes)
    where id = %(id)s and exists (select from changes)
),

dropped as (delete from cdc.changed_key_sets where id = %(id)s and not exists (select from changes))

insert into cdc.pending_sets
select t.name, %(id)s
from cdc.targets as t
where t.pipeline = %(pipeline)s and %(pending)s and exists (
    select from changes as c
    where t.reads ? c.table_name and (c.changed_columns is null or t.reads -> c.table_name ?| c.changed_columns)
)
-- A shadow's changes are for shadows, and those of a target that has one are for the others.
and case
    when right(%(writer)s, 1) = %(mark)s then right(t.name, 1) = %(mark)s
    when right(t.name, 1) = %(mark)s then not exists (select from cdc.targets where name = %(writer)s || %(mark)s)
    else true
end
