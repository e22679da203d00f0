{# What depends on one of some columns, or on the row type that has them. The engine's own indexes do not count. #}
select from pg_attribute as a
join pg_depend as d on (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
left join pg_class as i on (d.classid, d.objid) = ('pg_class'::regclass, i.oid)
where a.attname = any(%(columns)s::text[])
    and (a.attrelid = %(table)s::regclass or a.attrelid in (select inhrelid from pg_inherits where inhparent = %(table)s::regclass))
    and not coalesce(i.relispartition or starts_with(i.relname, 'kdscdc_'), false)
union all
select from pg_type as t
join pg_depend as d on d.refclassid = 'pg_type'::regclass and d.refobjid in (t.oid, t.typarray) and d.deptype = 'n'
where t.typrelid = %(table)s::regclass and cardinality(%(columns)s::text[]) > 0
