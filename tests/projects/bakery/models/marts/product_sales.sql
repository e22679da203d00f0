select products.*, sold.quantity
from {{ ref('products') }} as products
left join (select product, sum(quantity) as quantity from {{ ref('priced_items') }} group by 1) as sold using (product)
