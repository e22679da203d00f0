select id, total from {{ ref('orders') }} where total > 1000
