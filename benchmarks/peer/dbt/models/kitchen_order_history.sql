select e.guid::uuid as order_guid, {{ tenant_columns() }}, e.status, e.total, e.changed_at
from {{ loaded('order_events') if is_incremental() else source('raw', 'order_events') }} as e
join {{ source('raw', 'stores') }} as s on s.store_guid = e.store_guid
