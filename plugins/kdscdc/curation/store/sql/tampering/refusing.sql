{# The index of that name, or the triggers that call one of those functions, if a user put them on the table. #}
with tables as (
    select %(table)s::regclass::oid as oid
    union all
    select inhrelid from pg_inherits where inhparent = %(table)s::regclass
)

select format('%%sindex %%I', case when i.indisunique then 'unique ' end, root.relname)
from pg_index as i
join pg_class as c on c.oid = i.indexrelid
join pg_class as root on root.oid = coalesce(pg_partition_root(c.oid), c.oid)
where i.indrelid in (table tables) and c.relname = %(index)s and not starts_with(root.relname, 'kdscdc_')
    and not exists (
        select from pg_constraint
        where conindid = root.oid
            and pg_get_constraintdef(oid) ~ '^(PRIMARY KEY|UNIQUE NULLS NOT DISTINCT) .*, source_database[)]$'
    )
union all
select format('trigger %%I', tgname) from pg_trigger
where tgrelid in (table tables) and not tgisinternal and not starts_with(tgname, 'kdscdc_')
    and tgfoid::regproc::text = any(%(functions)s)
