{{ config(fail_calc='coalesce(sum(-quantity), 0)', warn_if='>= 2', error_if='>= 100') }}
select * from {{ ref('priced_items') }} where quantity < 0
