{{ config(materialized='ephemeral') }}
select lines.*, lines.quantity * products."Price" as amount, products.grams / 100 as hectograms
from {{ source('till', 'lines') }} as lines
left join {{ ref('products') }} as products using (product)
