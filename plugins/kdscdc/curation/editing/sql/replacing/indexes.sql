{# Users' indexes of a table, named as in additions/find.sql: how to make each on the shadow, and to name it later. #}
select
    coalesce('constraint ' || quote_ident(k.conname), 'index ' || quote_ident(c.relname)),
    case when k.oid is null then format(
        'create %%s index %%I on %%s%%s', case when i.indisunique then 'unique' end, interim, %(shadow)s::regclass,
        substring(pg_get_indexdef(c.oid) from ' USING .*')
    ) else format('alter table %%s add constraint %%I %%s', %(shadow)s::regclass, interim, pg_get_constraintdef(k.oid)) end,
    format('alter index curated.%%I rename to %%I', interim, c.relname)
from pg_index as i
join pg_class as c on c.oid = i.indexrelid
left join pg_constraint as k on (k.conindid, k.conrelid) = (c.oid, i.indrelid) and k.contype <> 'f'
cross join concat('kdscdc_moving_', c.oid) as interim
where i.indrelid = %(table)s::regclass
