{# For each given change, in order: whether the last read has seen it, and whether it has counted. #}
select {{ is_seen }}, counted.step is not null
from {{ given('c', types, with_number=true) }} as c (commit_time, lsn, repeat, step, transaction_id, number)
left join cdc.bag_reads as r
    on (r.pipeline, r.table_name, r.source_database) = (%(pipeline)s, %(table)s, %(source_database)s)
left join lateral (
    select t.step from cdc.tallies as t
    where (t.pipeline, t.table_name, t.source_database) = (%(pipeline)s, %(table)s, %(source_database)s)
        and (t.commit_time, t.lsn, t.repeat, t.step) = (c.commit_time, c.lsn, c.repeat, c.step)
    limit 1
) as counted on true
order by c.number
