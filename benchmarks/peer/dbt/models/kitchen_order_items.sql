{{ config(
    pre_hook="{{ delete_touched(touched_items(), 'model.item_guid = touched.guid::uuid') }}",
    indexes=[{'columns': ['item_guid'], 'unique': true}]
) }}

select
    i.guid::uuid as item_guid, {{ tenant_columns() }}, s.company_id, {{ business_date('o.placed_at') }} as business_date,
    i.order_guid::uuid, o.order_number, i.name, i.station, i.quantity, i.unit_price, i.modifiers::jsonb,
    i.is_voided, i.fired_at, b.status as last_status, b.bumped_at as last_bumped_at
from {{ source('raw', 'items') }} as i
join {{ source('raw', 'orders') }} as o on o.guid = i.order_guid and not o.deleted
join {{ source('raw', 'stores') }} as s on s.store_guid = o.store_guid
left join {{ source('raw', 'item_bumps') }} as b on b.guid = i.item_bump_guid and b.item_guid = i.guid and not b.deleted
where not i.deleted {{ only_touched('i.guid') }}
