select id as customer_id, shop, lower(email) as email from {{ source('till', 'customers') }}
