{% snapshot orders_snapshot %}
{{ config(unique_key='id', strategy='check', check_cols='all', hard_deletes='invalidate') }}
select * from {{ source('till', 'orders') }}
{% endsnapshot %}
