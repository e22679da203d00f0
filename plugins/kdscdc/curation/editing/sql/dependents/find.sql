{#
    What depends on some tables, at any remove, with the fields of `Dependent`. Each comes after what it depends on.
    Anything of another kind makes PostgreSQL refuse to drop what it depends on.
#}
with recursive roots as (
    select oid from pg_class where oid = any(%(tables)s::regclass[])
    union all
    select inhrelid from pg_inherits where inhparent = any(%(tables)s::regclass[])
),

reached (class, id, depth) as (
    select 'pg_class'::regclass::oid, oid, 0 from roots
    union
    select case when r.oid is null then d.classid else 'pg_class'::regclass end, coalesce(r.ev_class, d.objid), depth + 1
    from reached
    join pg_depend as d on (d.refclassid, d.refobjid) = (class, id)
    left join pg_rewrite as r on (d.classid, d.objid, r.rulename) = ('pg_rewrite'::regclass, r.oid, '_RETURN')
    where depth < 100 and (r.ev_class <> id or case d.classid
        when 'pg_type'::regclass then d.deptype = 'i'
        when 'pg_proc'::regclass then true
        when 'pg_policy'::regclass then d.deptype = 'n' and d.objid not in (select oid from pg_policy where polrelid = id)
        when 'pg_constraint'::regclass then d.objid in (
            select oid from pg_constraint where confrelid = id and conrelid <> id and conparentid = 0
        )
    end)
),

objects as (
    select class, id, max(depth) as depth, i.identity, regexp_replace(i.type, '^table ', '') as kind
    from reached cross join lateral pg_identify_object(class, id, 0) as i
    where depth > 0
    group by class, id, i.identity, i.type
),

found (depth, thing, dropping, making, relation, is_populated) as (
    select depth, kind || ' ' || c.oid::regclass, format('drop %%s %%s', kind, identity),
        format('create %%s %%s as %%s', kind, identity, rtrim(pg_get_viewdef(c.oid), ';'))
            || case when c.relkind = 'm' then ' with no data' else '' end,
        identity, c.relkind = 'm' and c.relispopulated
    from objects join pg_class as c on (class, id) = ('pg_class'::regclass, c.oid)
    where c.relkind in ('v', 'm') and c.relpersistence <> 't'
    union all
    select depth, kind || ' ' || identity, 'drop routine ' || identity, concat_ws(
        '; ',
        pg_get_functiondef(p.oid),
        format('alter routine %%s owner to %%s', identity, p.proowner::regrole),
        format('comment on routine %%s is %%L', identity, obj_description(id, 'pg_proc')),
        format('revoke all on routine %%s from public', identity),
        (
            select string_agg(format('revoke all on routine %%s from %%s', identity, grantee::regrole), '; ')
            from pg_default_acl, aclexplode(defaclacl) where defaclobjtype = 'f' and grantee <> 0
        ),
        (
            select string_agg(format(
                'grant execute on routine %%s to %%s%%s', identity,
                case grantee when 0 then 'public' else grantee::regrole::text end,
                case when is_grantable then ' with grant option' end
            ), '; ')
            from aclexplode(coalesce(p.proacl, acldefault('f', p.proowner)))
        )
    ), null, false
    from objects join pg_proc as p on (class, id) = ('pg_proc'::regclass, p.oid)
    where p.prokind in ('f', 'p')
    union all
    select depth, 'foreign key ' || identity, format('alter table %%s drop constraint %%I', k.conrelid::regclass, k.conname),
        format(
            'alter table %%s add constraint %%I %%s; comment on constraint %%s is %%L', k.conrelid::regclass, k.conname,
            pg_get_constraintdef(id), identity, obj_description(id, 'pg_constraint')
        ), null, false
    from objects join pg_constraint as k on (class, id) = ('pg_constraint'::regclass, k.oid)
    union all
    select depth, 'policy ' || identity, 'drop policy ' || identity, concat(
        format('create policy %%s as %%s for %%s to ', identity, v.permissive, v.cmd),
        (select string_agg(quote_ident(role), ', ') from unnest(v.roles) as role),
        ' using (' || v.qual || ')', ' with check (' || v.with_check || ')',
        format('; comment on policy %%s is %%L', identity, obj_description(id, 'pg_policy'))
    ), null, false
    from objects join pg_policy as p on (class, id) = ('pg_policy'::regclass, p.oid)
    join pg_policies as v on v.policyname = p.polname
        and p.polrelid = (select c.oid from pg_class as c join pg_namespace as n on n.oid = c.relnamespace
            where (n.nspname, c.relname) = (v.schemaname, v.tablename))
)

select thing, dropping, making, relation, is_populated from found order by depth, thing
