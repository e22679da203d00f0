{#
    The refused messages that have a given key, or none that could be read. For each: its arrival, whether this is
    quarantine's copy or landing's, whether it has the key, and its body.
#}
select arrival, true, key is not null, body
from cdc.quarantine
where pipeline = %(pipeline)s
    and (key is null or (key = %(key)s and table_name = %(table)s and source_database = any(%(sources)s)))
union all
select (l.batch_id << 24) + l.ordinal, false, false, l.body
from cdc.batches as b
join cdc.batch_outcomes as o on o.batch_id = b.id
join cdc.landing as l on l.batch_id = b.id
where b.pipeline = %(pipeline)s and strpos(o.outcomes, 'q') > 0
    and substr(o.outcomes, l.ordinal + 1, 1) = 'q'
    and substr(o.key_hashes, l.ordinal * 4 + 1, 4) = '\x00000000'
