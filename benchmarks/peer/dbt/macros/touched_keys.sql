{# For each model, the keys whose rows the new load can have changed. #}

{% macro touched_customers() %}
    select guid from {{ loaded('customers') }} as c
{% endmacro %}


{% macro touched_orders() %}
    select guid from {{ loaded('orders') }} as o
    union
    select unnest(array[order_guid, previous_order_guid]) from {{ loaded('items') }} as i
    union
    select o.guid from {{ loaded('customers') }} as c join {{ source('raw', 'orders') }} as o on o.customer_guid = c.guid
{% endmacro %}


{% macro items_with_new_values_or_order() %}
    select guid from {{ loaded('items') }} as i
    union
    select i.guid from {{ loaded('orders') }} as o join {{ source('raw', 'items') }} as i on i.order_guid = o.guid
{% endmacro %}


{% macro touched_items() %}
    {{ items_with_new_values_or_order() }}
    union
    select unnest(array[item_guid, previous_item_guid]) from {{ loaded('item_bumps') }} as b
{% endmacro %}


{% macro touched_bumps() %}
    select guid from {{ loaded('item_bumps') }} as b
    union
    select b.guid
    from ({{ items_with_new_values_or_order() }}) as i
    join {{ source('raw', 'item_bumps') }} as b on b.item_guid = i.guid
{% endmacro %}


{% macro touched_store_days() %}
    select distinct s.store_guid, {{ business_date('placed.at') }} as business_date
    from {{ loaded('orders') }} as o
    cross join lateral (
        values (o.store_guid, o.placed_at), (o.previous_store_guid, o.previous_placed_at)
    ) as placed (store_guid, at)
    join {{ source('raw', 'stores') }} as s on s.store_guid = placed.store_guid
{% endmacro %}
