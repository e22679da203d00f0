{{ config(
    pre_hook="{{ delete_touched(touched_customers(), 'model.customer_guid = touched.guid::uuid') }}",
    indexes=[{'columns': ['customer_guid'], 'unique': true}]
) }}

select c.guid::uuid as customer_guid, {{ tenant_columns() }}, s.company_id, c.name, c.phone, c.created_at
from {{ source('raw', 'customers') }} as c
join {{ source('raw', 'stores') }} as s on s.store_guid = c.store_guid
where not c.deleted {{ only_touched('c.guid') }}
