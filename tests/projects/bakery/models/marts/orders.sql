with totals as (
    select order_id, sum(amount::numeric) as total, sum(hectograms) as hectograms
    from {{ ref('priced_items') }}
    group by 1
)

select orders.*, totals.total, totals.hectograms
from {{ ref('stg_orders') }} as orders
left join totals on totals.order_id = orders.id
