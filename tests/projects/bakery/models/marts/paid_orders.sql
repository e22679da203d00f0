{{ config(materialized='incremental', unique_key='id') }}
select * from {{ ref('orders') }}
where status = 'paid'
{% if is_incremental() %}
    and day > date '2030-01-02'
{% endif %}
