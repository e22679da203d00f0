{# Each column, with its domains and arrays peeled off down to the type of its values. #}
with recursive peeled (relation, number, type, modifier, arrays, dimensions, not_null, holds_domain) as (
    select
        a.attrelid, a.attnum, a.atttypid, a.atttypmod, 0, a.attndims::integer,
        -- From PostgreSQL 18 on, NOT NULL can be NOT VALID, and older rows may then hold null.
        a.attnotnull and (a.attrelid, a.attnum) not in (
            select conrelid, conkey[1] from pg_constraint where contype = 'n' and not convalidated and conrelid <> 0
        ),
        false
    from pg_attribute as a
    where a.attrelid = any(%(tables)s::oid[]) and a.attnum > 0 and not a.attisdropped
    union all
    select
        p.relation, p.number, case when t.typtype = 'd' then t.typbasetype else t.typelem end,
        greatest(p.modifier, t.typtypmod), p.arrays + (t.typtype <> 'd')::integer, greatest(p.dimensions, t.typndims),
        p.not_null or (t.typnotnull and p.arrays = 0), p.holds_domain or (t.typtype = 'd' and p.arrays > 0)
    from peeled as p
    inner join pg_type as t on t.oid = p.type
    where t.typtype = 'd' or t.typcategory = 'A'
)

select
    p.relation, a.attname as name, quote_ident(a.attname) as in_sql, format_type(a.atttypid, a.atttypmod) as spelling,
    t.typname as base, format_type(p.type, p.modifier) as base_spelling,
    case when p.arrays > 0 then greatest(p.arrays, p.dimensions) else 0 end as dimensions,
    p.not_null, p.holds_domain, a.attgenerated <> '' as is_generated, a.attgenerated = 'v' as is_virtual,
    case when t.typtype = 'e' then t.oid end as enum_oid,
    array(select enumlabel::text from pg_enum where enumtypid = t.oid order by enumsortorder) as labels,
    t.typtype = 'b' and exists (
        select from pg_depend where classid = 'pg_type'::regclass and objid = t.oid and deptype = 'e'
    ) as is_of_extension,
    -- As JSON, because these columns' names differ between versions.
    (select to_jsonb(c) from pg_collation as c where c.oid = a.attcollation and c.collprovider <> 'd') as collation
from peeled as p
inner join pg_type as t on t.oid = p.type and t.typtype <> 'd' and t.typcategory <> 'A'
inner join pg_attribute as a on a.attrelid = p.relation and a.attnum = p.number
order by p.relation, p.number
