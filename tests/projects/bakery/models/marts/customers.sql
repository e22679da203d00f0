{{ config(alias='dim_customers', tags=['people']) }}
select customers.customer_id, customers.email, count(orders.id) as orders, sum(orders.total) as spent
from {{ ref('stg_customers') }} as customers
left join {{ ref('orders') }} as orders using (customer_id)
group by 1, 2
