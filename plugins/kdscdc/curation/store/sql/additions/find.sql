{#
    What users put on a curated table and on its partitions, or on a view, with the fields of `Addition`.
    With no statement, it cannot be kept.
#}
with tables as (
    select c.*, c.oid::regclass::text as name, c.oid = %(table)s::regclass as is_root from pg_class as c
    where c.oid = %(table)s::regclass or c.oid in (select inhrelid from pg_inherits where inhparent = %(table)s::regclass)
),

columns as (
    select t.name, t.is_root, a.*, quote_ident(a.attname) as quoted
    from tables as t join pg_attribute as a on a.attrelid = t.oid and a.attnum > 0 and not a.attisdropped
),

grants as (
    select name, null as quoted, '' as of_column, relowner as owner, (aclexplode(relacl)).* from tables
    union all
    select name, quoted, format(' (%%s)', quoted), null, (aclexplode(attacl)).* from columns
),

constraints as (
    select t.name, k.* from tables as t join pg_constraint as k on k.conrelid = t.oid
    where k.conislocal and k.conparentid = 0 and k.contype in ('c', 'f', 'u', 'x') and k.conname <> 'only_odd_dates'
        and not (k.contype = 'u' and k.conkey @> (
            select array_agg(attnum) from columns where attrelid = t.oid and attname = any(%(identity)s)
        ) and pg_get_constraintdef(k.oid) like 'UNIQUE NULLS NOT DISTINCT (%%, source_database)')
),

indexes as (
    select t.name, i.indexrelid, c.relname from tables as t
    join pg_index as i on i.indrelid = t.oid
    join pg_class as c on c.oid = i.indexrelid
    where not c.relispartition and not starts_with(c.relname, 'kdscdc_')
        and not exists (select from pg_constraint where conindid = i.indexrelid and conrelid = t.oid)
),

found (step, name, thing, statement) as (
    select 0, name, 'column ' || quoted, null from columns where is_root and attname <> all(%(columns)s::text[])
    union all
    select 1, name, 'its owner', format('alter table %%s owner to %%s', name, relowner::regrole)
    from tables where is_root and relowner <> current_user::text::regrole
    union all
    select 2, name, 'row-level security', format('alter table %%s enable row level security', name)
    from tables where relrowsecurity
    union all
    select 2, name, 'forced row-level security', format('alter table %%s force row level security', name)
    from tables where relforcerowsecurity
    union all
    select 2, name, 'its storage options', format('alter table %%s set (%%s)', name, array_to_string(reloptions, ', '))
    from tables where reloptions <> '{fillfactor=90}'
    union all
    select 2, name, 'its replica identity', format('alter table %%s replica identity full', name)
    from tables where is_root and relreplident = 'f'
    union all
    select 2, name, 'the default of ' || quoted,
        format('alter table %%s alter %%s set default %%s', name, quoted, pg_get_expr(adbin, adrelid))
    from columns join pg_attrdef on (adrelid, adnum) = (attrelid, attnum) where is_root
    union all
    select 3, t.name, format('policy %%I', p.policyname), concat(
        format('create policy %%I on %%s as %%s for %%s to ', p.policyname, t.name, p.permissive, p.cmd),
        (select string_agg(quote_ident(role), ', ') from unnest(p.roles) as role),
        ' using (' || p.qual || ')', ' with check (' || p.with_check || ')'
    )
    from tables as t join pg_policies as p on (p.schemaname, p.tablename) = ('curated', t.relname) and t.relkind in ('r', 'p')
    union all
    select 3, name, format('constraint %%I', conname),
        format('alter table %%s add constraint %%I %%s', name, conname, pg_get_constraintdef(oid))
    from constraints
    union all
    select 3, name, format('index %%I', relname), replace(pg_get_indexdef(indexrelid), ' ON ONLY ', ' ON ') from indexes
    union all
    select 3, t.name, format('trigger %%I', g.tgname), concat(
        pg_get_triggerdef(g.oid),
        '; alter table ' || t.name
            || case g.tgenabled when 'D' then ' disable' when 'R' then ' enable replica' when 'A' then ' enable always' end
            || ' trigger ' || quote_ident(g.tgname)
    )
    from tables as t join pg_trigger as g on g.tgrelid = t.oid
    where not g.tgisinternal and g.tgparentid = 0 and not starts_with(g.tgname, 'kdscdc_redshift_')
    union all
    select 3, t.name, format('rule %%I', r.rulename), pg_get_ruledef(r.oid)
    from tables as t join pg_rewrite as r on r.ev_class = t.oid and r.rulename <> '_RETURN'
    union all
    select 3, t.name, format('statistics %%I', s.stxname), pg_get_statisticsobjdef(s.oid)
    from tables as t join pg_statistic_ext as s on s.stxrelid = t.oid
    union all
    select 3, t.name, format('its place in publication %%I', p.pubname), concat(
        format('alter publication %%I add table %%s', p.pubname, t.name),
        (select ' (' || string_agg(quoted, ', ') || ')' from columns where attrelid = t.oid and attnum = any(r.prattrs)),
        ' where (' || pg_get_expr(r.prqual, t.oid) || ')'
    )
    from tables as t join pg_publication_rel as r on r.prrelid = t.oid join pg_publication as p on p.oid = r.prpubid
),

of_columns_too (step, name, thing, statement, quoted) as (
    select *, null from found
    union all
    select 4, name, format('the grant of %%s%%s to %%s', privilege_type, of_column, role), format(
        'grant %%s%%s on %%s to %%s%%s', privilege_type, of_column, name, role,
        case when is_grantable then ' with grant option' end
    ), quoted
    from grants cross join lateral (select case grantee when 0 then 'public' else grantee::regrole::text end) as g (role)
    where grantee is distinct from owner
    union all
    select 5, o.name, format('the comment on %%s %%s', i.type, i.identity), format(
        'comment on %%s %%s is %%L', regexp_replace(i.type, '^.* (column|constraint)$', '\1'), i.identity, d.description
    ), (select quoted from columns where (attrelid, attnum) = (d.objoid, d.objsubid))
    from (
        select name, 'pg_class'::regclass, oid from tables
        union all select name, 'pg_class', indexrelid from indexes
        union all select name, 'pg_constraint', oid from constraints
        union all select t.name, 'pg_policy', p.oid from tables as t join pg_policy as p on p.polrelid = t.oid
        union all select t.name, 'pg_trigger', g.oid from tables as t join pg_trigger as g on g.tgrelid = t.oid
    ) as o (name, class, id)
    join pg_description as d on (d.classoid, d.objoid) = (o.class, o.id)
    cross join lateral pg_identify_object(d.classoid, d.objoid, d.objsubid) as i
)

select f.name, case when not t.is_root then pg_get_expr(t.relpartbound, t.oid) end, f.thing, f.statement, f.quoted
from of_columns_too as f join tables as t using (name)
order by f.step, not t.is_root, f.name, f.thing
