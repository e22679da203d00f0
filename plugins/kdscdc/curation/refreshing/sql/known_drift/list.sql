select target, in_copy, sum(row_count)::bigint, max(found_at)
from cdc.known_drift
where target = any(case when in_copy then %(published)s::text[] else %(targets)s::text[] end)
group by target, in_copy
order by in_copy, target
