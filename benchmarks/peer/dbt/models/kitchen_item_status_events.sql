{{ config(
    pre_hook="{{ delete_touched(touched_bumps(), 'model.item_bump_guid = touched.guid::uuid') }}",
    indexes=[{'columns': ['item_bump_guid'], 'unique': true}]
) }}

select
    b.guid::uuid as item_bump_guid, {{ tenant_columns() }}, s.company_id,
    {{ business_date('o.placed_at') }} as business_date,
    b.item_guid::uuid, i.order_guid::uuid, i.name as item_name, b.station, b.status, b.bumped_at,
    floor(extract(epoch from b.bumped_at - i.fired_at))::integer as seconds_since_fired
from {{ source('raw', 'item_bumps') }} as b
join {{ source('raw', 'items') }} as i on i.guid = b.item_guid and not i.deleted
join {{ source('raw', 'orders') }} as o on o.guid = i.order_guid and not o.deleted
join {{ source('raw', 'stores') }} as s on s.store_guid = o.store_guid
where not b.deleted {{ only_touched('b.guid') }}
