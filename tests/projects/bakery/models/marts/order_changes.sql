{{ config(tags=['history']) }}
select id, status, dbt_valid_from from {{ ref('orders_snapshot') }}
