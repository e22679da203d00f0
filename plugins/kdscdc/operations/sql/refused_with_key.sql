{#
    The refused messages about a key: in quarantine (true), and in landing (false). One that could not be read at all
    counts if its bytes hold the key.
#}
select arrival, true
from cdc.quarantine
where pipeline = %(pipeline)s and (
    (key = %(key)s and table_name = %(table)s and source_database = any(%(sources)s))
    or (key is null and position(%(needle)s::bytea in body) > 0)
)
union all
select (l.batch_id << 24) + l.ordinal, false
from cdc.batches as b
join cdc.batch_outcomes as o on o.batch_id = b.id
join cdc.landing as l on l.batch_id = b.id
where b.pipeline = %(pipeline)s and strpos(o.outcomes, 'q') > 0
    and position(%(needle)s::bytea in l.body) > 0
    and substr(o.outcomes, l.ordinal + 1, 1) = 'q'
    and substr(o.key_hashes, l.ordinal * 4 + 1, 4) = '\x00000000'
