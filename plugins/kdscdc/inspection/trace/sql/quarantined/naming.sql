{# The messages that were quarantined with this key, and those with none whose text has each of its fields. #}
select r.*
from cdc.quarantine as q
join cdc.quarantined as r using (id)
where q.pipeline = %(pipeline)s and coalesce(q.table_name, %(table)s) = %(table)s and (
    q.key = %(key)s or (q.key is null and encode(q.body, 'escape') collate "C" ~* all(%(fields)s::text[]))
)
order by q.arrival desc
limit %(most)s
