select c.content, sum(c.step) as step
from cdc.bag_reads as r
join cdc.tallies as c using (pipeline, table_name, source_database)
where (r.pipeline, r.table_name, r.source_database) = (%(pipeline)s, %(table)s, %(source_database)s)
    and c.commit_time >= r.sees_all_before and not {{ is_seen }}
group by c.content
