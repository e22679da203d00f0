-- Write, route and record
with merged as (
    select
        i._row, i._state,
        s._state as _old_state,
        s._resolved as _old_resolved,
        s._store as _old_store,
        s._business_date as _old_business_date,
        s."guid" as _old_0,
        s."_store" as _old_1,
        s."_business_date" as _old_2,
        case when s._row is not null and cdc.has_refused(i._cells, '{guid,store_guid,customer_guid,order_number,channel,status,total,notes,placed_at,promised_at,completed_at}') is not true
            and cdc.has_refused(s._cells, '{guid,store_guid,customer_guid,order_number,channel,status,total,notes,placed_at,promised_at,completed_at}') is not true
        then array_remove(array[
            case when get_bit(i._keep, 0) is distinct from 1 and i."guid" is distinct from s."guid" then 'guid' end,
            case when get_bit(i._keep, 1) is distinct from 1 and i."store_guid" is distinct from s."store_guid" then 'store_guid' end,
            case when get_bit(i._keep, 2) is distinct from 1 and i."customer_guid" is distinct from s."customer_guid" then 'customer_guid' end,
            case when get_bit(i._keep, 3) is distinct from 1 and i."order_number" is distinct from s."order_number" then 'order_number' end,
            case when get_bit(i._keep, 4) is distinct from 1 and i."channel" is distinct from s."channel" then 'channel' end,
            case when get_bit(i._keep, 5) is distinct from 1 and i."status" is distinct from s."status" then 'status' end,
            case when get_bit(i._keep, 6) is distinct from 1 and i."total" is distinct from s."total" then 'total' end,
            case when get_bit(i._keep, 7) is distinct from 1 and i."notes" is distinct from s."notes" then 'notes' end,
            case when get_bit(i._keep, 8) is distinct from 1 and i."placed_at" is distinct from s."placed_at" then 'placed_at' end,
            case when get_bit(i._keep, 9) is distinct from 1 and i."promised_at" is distinct from s."promised_at" then 'promised_at' end,
            case when get_bit(i._keep, 10) is distinct from 1 and i."completed_at" is distinct from s."completed_at" then 'completed_at' end
        ], null) end as _changed,
        case when get_bit(i._keep, 0) = 1 then s."guid" else i."guid" end as "guid",
        case when get_bit(i._keep, 1) = 1 then s."store_guid" else i."store_guid" end as "store_guid",
        case when get_bit(i._keep, 2) = 1 then s."customer_guid" else i."customer_guid" end as "customer_guid",
        case when get_bit(i._keep, 3) = 1 then s."order_number" else i."order_number" end as "order_number",
        case when get_bit(i._keep, 4) = 1 then s."channel" else i."channel" end as "channel",
        case when get_bit(i._keep, 5) = 1 then s."status" else i."status" end as "status",
        case when get_bit(i._keep, 6) = 1 then s."total" else i."total" end as "total",
        case when get_bit(i._keep, 7) = 1 then s."notes" else i."notes" end as "notes",
        case when get_bit(i._keep, 8) = 1 then s."placed_at" else i."placed_at" end as "placed_at",
        case when get_bit(i._keep, 9) = 1 then s."promised_at" else i."promised_at" end as "promised_at",
        case when get_bit(i._keep, 10) = 1 then s."completed_at" else i."completed_at" end as "completed_at",
        i._position, i._delete_position, i._arrival, i._cells, i._missing, greatest(i._lsn, s._lsn) as _lsn, i._coordinates
    from (select * from (select unnest((select %(v0)s::uuid[])) as c0, unnest((select %(v1)s::uuid[])) as c1, unnest((select %(v2)s::uuid[])) as c2, unnest((select %(v3)s::text[])) as c3, unnest((select %(v4)s::text[])) as c4, unnest((select %(v5)s::text[])) as c5, unnest((select %(v6)s::text[]))::numeric(10,2) as c6, unnest((select %(v7)s::text[])) as c7, unnest((select %(v8)s::timestamptz[])) as c8, unnest((select %(v9)s::text[]))::timestamp as c9, unnest((select %(v10)s::timestamptz[])) as c10, unnest((select %(v11)s::tid[])) as c11, unnest((select %(v12)s::varbit[])) as c12, unnest((select %(v13)s::text[])) as c13, unnest((select %(v14)s::bytea[])) as c14, unnest((select %(v15)s::bytea[])) as c15, unnest((select %(v16)s::bigint[])) as c16, unnest((select %(v17)s::text[]))::jsonb as c17, unnest((select %(v18)s::boolean[])) as c18, unnest((select %(v19)s::bigint[])) as c19, convert_from(unnest((select %(v20)s::bytea[])), 'UTF8')::jsonb as c20) as v order by c0 offset 0) as i ("guid", "store_guid", "customer_guid", "order_number", "channel", "status", "total", "notes", "placed_at", "promised_at", "completed_at", "_row", "_keep", "_state", "_position", "_delete_position", "_arrival", "_cells", "_missing", "_lsn", "_coordinates")
    left join lateral (
        select ctid as _row, * from staging."kds_orders" where i._row is not null and ctid = i._row offset 0
    ) as s on true
),

with_route as not materialized (
    select
        m."store_guid" as _store,
        ((m."placed_at" at time zone t.timezone) - t.day_starts_at::interval)::date as _business_date,
        coalesce(not t.ambiguous, false) as _resolved,
        t.ambiguous as _ambiguous,
        (m."store_guid", ((m."placed_at" at time zone t.timezone) - t.day_starts_at::interval)::date, coalesce(not t.ambiguous, false))
            is distinct from (m._old_store, m._old_business_date, m._old_resolved) as _rerouted,
        m.*
    from merged as m
    left join lateral (
        select * from cdc.tenants where store = m."store_guid"::text collate "C" and pipeline = %(pipeline)s limit 1
    ) as t on true
),

-- Most rows are shown, and are new or were shown in the same place before. Several steps need only the others.
routed as materialized (
    select
        not _resolved or _state <> 'live' or _row is not null and (
            _rerouted or _old_state <> 'live' or _changed is null
            or ("guid", "_store", "_business_date") is distinct from ("_old_0", "_old_1", "_old_2")
        ) as _is_unusual,
        *
    from with_route
),

unusual as materialized (select * from routed where _is_unusual),

inserted as (
    insert into staging."kds_orders" (source_database, _version, _staged_at, "guid", "store_guid", "customer_guid", "order_number", "channel", "status", "total", "notes", "placed_at", "promised_at", "completed_at", "_state", "_position", "_delete_position", "_arrival", "_cells", "_missing", "_lsn", "_resolved", "_store", "_business_date")
    select %(source_database)s, %(version)s, now(), "guid", "store_guid", "customer_guid", "order_number", "channel", "status", "total", "notes", "placed_at", "promised_at", "completed_at", "_state", "_position", "_delete_position", "_arrival", "_cells", "_missing", "_lsn", "_resolved", "_store", "_business_date"
    from routed
    where _row is null
),

updated as (
    update staging."kds_orders" as s
    set (_version, _staged_at, "guid", "store_guid", "customer_guid", "order_number", "channel", "status", "total", "notes", "placed_at", "promised_at", "completed_at", "_state", "_position", "_delete_position", "_arrival", "_cells", "_missing", "_lsn", "_resolved", "_store", "_business_date") = (%(version)s, now(), r."guid", r."store_guid", r."customer_guid", r."order_number", r."channel", r."status", r."total", r."notes", r."placed_at", r."promised_at", r."completed_at", r."_state", r."_position", r."_delete_position", r."_arrival", r."_cells", r."_missing", r."_lsn", r."_resolved", r."_store", r."_business_date")
    from routed as r
    where s.ctid = r._row and r._row is not null
),

related as (
    -- Only a row whose newest event other than a delete is in this batch has coordinates.
    insert into cdc."order_store_relations"
        (source_database, "order_guid", "store_guid", "_business_date", last_source_coordinates, last_ordering_token, updated_at)
    select %(source_database)s, "guid", "_store", "_business_date", _coordinates, case when length(_position) - 21 > 1 then substr(_position, 1, length(_position) - 21) end, now()
    from routed
    where _coordinates is not null
    on conflict ("order_guid", source_database) do update
    set ("store_guid", "_business_date", last_source_coordinates, last_ordering_token, updated_at)
        = (excluded."store_guid", excluded."_business_date", excluded.last_source_coordinates, excluded.last_ordering_token, now())
),

followed as (
    -- The relation follows its parent or its mapping with no change of token.
    update cdc."order_store_relations" as relation
    set "store_guid" = found._store, _business_date = found._business_date, updated_at = now()
    from (
        select r._store, r._business_date, (
            select x.ctid from cdc."order_store_relations" as x
            where (x."order_guid") = (r."guid")
                and x.source_database = %(source_database)s
        ) as _row
        from unusual as r
        where (r._store, r._business_date)
            is distinct from (r._old_store, r._old_business_date)
            and r._row is not null and r._coordinates is null
        offset 0
    ) as found
    where relation.ctid = found._row
),

newly_unresolved as (
    insert into cdc.unresolved as u
        (key, table_name, source_database, pipeline, reason, store, relation, parent_key, arrival)
    select
        array[r."guid"::text], 'orders', %(source_database)s, %(pipeline)s,
        case when r._store is null then 'relation_missing' when r._ambiguous then 'store_ambiguous' else 'store_unmapped' end,
        r._store::text, null, null, r._arrival
    from unusual as r
    where r._state = 'live' and not r._resolved
    on conflict (key, table_name, source_database, pipeline) do update
    set reason = excluded.reason, store = excluded.store, parent_key = excluded.parent_key, arrival = excluded.arrival
    where (u.reason, u.store, u.parent_key, u.arrival)
        is distinct from (excluded.reason, excluded.store, excluded.parent_key, excluded.arrival)
),

no_longer_unresolved as (
    delete from cdc.unresolved
    where ctid = any(array(
        select (
            select u.ctid from cdc.unresolved as u
            where u.key = array[r."guid"::text] collate "default"
                and u.table_name = 'orders'
                and u.source_database = %(source_database)s and u.pipeline = %(pipeline)s
        )
        from unusual as r
        where r._old_state = 'live' and not r._old_resolved and (r._resolved or r._state <> 'live')
    ))
),

images (side, changed_columns, c0, c1, c2) as (
    select case when _row is null then 'new' else 'after' end, _columns, "guid", "_store", "_business_date"
    from (select case
            -- Null stands for the whole row.
            when not %(touch)s and _changed is not null
                and _state = _old_state and _resolved = _old_resolved and _store is not distinct from _old_store
            then _changed || case when _business_date is distinct from _old_business_date then '{business_date}'::text[] end
        end as _columns, * from routed) as changed
    where (_state = 'live' or %(touch)s) and _columns is distinct from '{}'
    union all
    select 'before', case
            -- Null stands for the whole row.
            when not %(touch)s and _changed is not null
                and _state = _old_state and _resolved = _old_resolved and _store is not distinct from _old_store
            then _changed || case when _business_date is distinct from _old_business_date then '{business_date}'::text[] end
        end, "_old_0", "_old_1", "_old_2"
    from unusual
    where _old_state = 'live' and _old_resolved
        and (
            _state <> 'live' or not _resolved or _changed is null
            or ("guid", "_store", "_business_date") is distinct from ("_old_0", "_old_1", "_old_2")
        )
),

recorded as (
    insert into cdc.changed_keys (set_id, source_database, table_name, side, are_new, changed_columns, key_count, keys)
    select
        %(set_id)s, %(source_database)s, 'orders', replace(side, 'new', 'after'), side = 'new',
        changed_columns, count(*),
        json_build_object(
            'orders.guid', array_agg(c0::text),
            'orders.tenant_id', array_agg(c1::text),
            'orders.business_date', array_agg(c2::text)
        )
    from images
    group by side, changed_columns
)

select to_json(array(
    select json_build_array(
        case when r._store <> r._old_store then array[r._old_store::text, r._store::text] end,
        array[r."guid"::text],
        r._row is null
    )
    from routed as r
    -- Children seldom come before their parent, so most new rows have none.
    where (%(cascade)s or r._rerouted) and (
        r._row is not null
        or (select true from "staging"."kds_items" as c where (c."order_guid") = (r."guid") limit 1)
    )
))::text;
