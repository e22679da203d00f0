{# One target's lag and cost, by interval. A curation that found no key to recompute has no cost. #}
select i.start, c.mean_lag, c.worst_lag, c.mean_cost, c.worst_cost
from (
    select date_bin(%(step)s, now(), 'epoch') - back * %(step)s as start
    from generate_series(0, %(intervals)s - 1) as back
) as i
left join (
    select
        date_bin(%(step)s, finished_at, 'epoch') as start,
        avg(lag_seconds) as mean_lag,
        max(lag_seconds) as worst_lag,
        avg(seconds) filter (where keys_in > 0) as mean_cost,
        max(seconds) filter (where keys_in > 0) as worst_cost
    from cdc.curations
    where target = %(target)s and finished_at > now() - %(intervals)s * %(step)s
    group by 1
) as c using (start)
order by i.start
