{{ config(
    pre_hook="{{ delete_touched(
        touched_store_days(),
        'model.tenant_id = touched.store_guid::uuid and model.business_date = touched.business_date'
    ) }}",
    indexes=[{'columns': ['tenant_id', 'business_date'], 'unique': true}]
) }}

select
    {{ tenant_columns() }}, s.company_id, {{ business_date('o.placed_at') }} as business_date,
    count(*) as order_count,
    count(*) filter (where o.status = 'cancelled') as cancelled_count,
    coalesce(sum(o.total) filter (where o.status <> 'cancelled'), 0) as sales,
    percentile_disc(0.5) within group (
        order by floor(extract(epoch from o.completed_at - o.placed_at))::integer
    ) as median_ticket_seconds
from {{ source('raw', 'stores') }} as s
{% if is_incremental() %}
join touched on touched.store_guid = s.store_guid
cross join lateral (
    select * from {{ source('raw', 'orders') }} as o
    where o.store_guid = s.store_guid
        -- The range is for the index, with room for a change of the clocks. The business date decides.
        and o.placed_at >= (touched.business_date + s.day_starts_at::time - interval '2 hours') at time zone s.timezone
        and o.placed_at < (touched.business_date + s.day_starts_at::time + interval '26 hours') at time zone s.timezone
        and {{ business_date('o.placed_at') }} = touched.business_date
    offset 0 -- Keeps this one index range a day, where a hash join would read each store's whole history.
) as o
{% else %}
join {{ source('raw', 'orders') }} as o on o.store_guid = s.store_guid
{% endif %}
where not o.deleted
group by s.store_guid, s.company_id, {{ business_date('o.placed_at') }}
