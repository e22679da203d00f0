{{ config(materialized='incremental') }}
select id, day from {{ source('till', 'orders') }} {{ only_newer('day') }}
