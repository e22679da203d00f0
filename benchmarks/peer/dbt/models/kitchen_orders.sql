{{ config(
    pre_hook="{{ delete_touched(touched_orders(), 'model.order_guid = touched.guid::uuid') }}",
    indexes=[{'columns': ['order_guid'], 'unique': true}]
) }}

select
    o.guid::uuid as order_guid, {{ tenant_columns() }}, s.company_id, {{ business_date('o.placed_at') }} as business_date,
    o.order_number, o.channel, o.status, o.total, o.notes, o.customer_guid::uuid, c.name as customer_name,
    (
        select coalesce(sum(i.quantity), 0) from {{ source('raw', 'items') }} as i
        where i.order_guid = o.guid and not i.is_voided and not i.deleted
    ) as item_count,
    o.placed_at, o.promised_at, o.completed_at,
    floor(extract(epoch from o.completed_at - o.placed_at))::integer as ticket_seconds
from {{ source('raw', 'orders') }} as o
join {{ source('raw', 'stores') }} as s on s.store_guid = o.store_guid
left join {{ source('raw', 'customers') }} as c
    on c.guid = o.customer_guid and c.store_guid = o.store_guid and not c.deleted
where not o.deleted {{ only_touched('o.guid') }}
