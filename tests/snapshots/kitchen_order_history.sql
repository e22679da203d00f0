-- From changed keys to the scope
with reached (c0, c1, lsn, vacated) as (
    -- orders_history(guid, event_id)
    select h0.c0::uuid, h0.c1::text, h0.lsn, null::text[]
    from (
        select k.c0, k.c1, k.c2
        from (select unnest((select %(k0_0)s::uuid[])) as c0, unnest((select %(k0_1)s::text[])) as c1, unnest((select %(k0_2)s::bigint[])) as c2) as k
    ) as h0 (c0, c1, lsn)
    union all
    select c0, c1, null::bigint, array[(case when c2 >= '0001-01-01 00:00+00' and c2 < '9999-01-01 00:00+00' then date_trunc('month', c2::timestamptz at time zone 'UTC')::date end)::text]
    from (select unnest((select %(placed0)s::uuid[])) as c0, unnest((select %(placed1)s::text[])) as c1, unnest((select %(placed2)s::text[]))::timestamp with time zone as c2) as placed
),

scope as (
    select
        c0, c1, max(lsn) as lsn,
        array_agg(vacated[1]) filter (where vacated is not null) as vacated
    from reached
    group by c0, c1
)

select c0::text, c1::text, null, parts
from (
    select
        c0, c1,
        -- No anchor equals a null, so such a key is looked up in every partition.
        case when (c0, c1) is not null then to_json(vacated || array(
            select (case when s."_changed_at" >= '0001-01-01 00:00+00' and s."_changed_at" < '9999-01-01 00:00+00' then date_trunc('month', s."_changed_at"::timestamptz at time zone 'UTC')::date end)::text from "staging"."kds_orders_history" as s
            where (s."guid", s."_event_id") = (scope.c0, scope.c1)
                and s.source_database = %(source_database)s and (s."_changed_at" is not null or (s._cells is null or not cdc.has_refused(s._cells, '{status,total}')))
        ))::text end as parts
    from (select * from scope order by c0, c1 offset 0) as scope
    offset 0
) as located
where parts is distinct from '[]';

-- Recompute and write
with "orders_history" as not materialized (
    select
        s."guid" as "guid",
        s."status" as "status",
        s."total" as "total",
        s."_store" as "tenant_id",
        s."_event_id" as "event_id",
        s."_changed_at" as "changed_at"
    from "staging"."kds_orders_history" as s
    left join cdc.tenants as t on t.store = s._store::text collate "C" and t.pipeline = 'kds'
    where s.source_database = %(source_database)s and (s._cells is null or not cdc.has_refused(s._cells, '{status,total}')) and t.ambiguous is false
),

_scope as materialized (select unnest((select %(s0)s::uuid[])) as c0, unnest((select %(s1)s::text[])) as c1),

_fresh as materialized (
select q."order_guid", q."event_id", q."tenant_id", q."status", q."total", q."changed_at", true as _present
from _scope
cross join lateral (
select * from (
select
    h.guid as order_guid,
    h.event_id,
    h.tenant_id,
    h.status,
    h.total,
    h.changed_at
from orders_history as h
) as q where q."order_guid" = _scope.c0 and q."event_id" = _scope.c1
offset 0
) as q
),

_in_scope as (
    select t.*
    from (select unnest((select %(p0)s::uuid[])) as c0, unnest((select %(p1)s::text[])) as c1, unnest((select %(p2)s::date[])) as c2) as s
    cross join lateral (
        select t.tableoid as _table, t.ctid as _row, t.* from curated."kitchen_order_history" as t
        where t."order_guid" = s.c0 and t."event_id" = s.c1 and t.source_database = %(source_database)s
            and t."changed_at" >= (s.c2::timestamp at time zone 'UTC') and t."changed_at" < ((s.c2 + interval '1 month')::timestamp at time zone 'UTC') and (t."changed_at" >= %(from0)s and t."changed_at" < %(until0)s)
        offset 0
    ) as t
),

_stored as (table _in_scope),

_diff as materialized (
    select
        f."order_guid", f."event_id", f."tenant_id", f."status", f."total", f."changed_at", t._table, t._row, t."changed_at" as _part,
        case
            when t._row is null then 'insert'
            when f._present is null then 'delete'
            when (f."order_guid", f."event_id", f."tenant_id", f."status", f."total", f."changed_at") is distinct from (t."order_guid", t."event_id", t."tenant_id", t."status", t."total", t."changed_at") then 'update'
            else 'keep'
        end as _action
    from _fresh as f
    full join _stored as t on f."order_guid" = t."order_guid" and f."event_id" = t."event_id" and array[f."changed_at"] = array[t."changed_at"]
),

_deleted as (select where false),

_updated as (select where false),

_inserted as (
    insert into "curated"."kitchen_order_history" (source_database, "order_guid", "event_id", "tenant_id", "status", "total", "changed_at")
    select %(source_database)s, "order_guid", "event_id", "tenant_id", "status", "total", "changed_at" from _fresh
    on conflict ("order_guid", "event_id", "changed_at", source_database) do nothing
    returning 1
)

select
    case
        when exists (select from _fresh where "tenant_id" is null) then cdc.refuse('23502', 'tenant_id')
        when exists (select from _fresh group by "order_guid", "event_id" having count(*) > 1) then cdc.refuse('23505', '')
        else json_build_array(
            (select count(*) from _inserted),
            (select count(*) from _updated),
            (select count(*) from _deleted),
            (select count(*) from _fresh)
        )
    end;
