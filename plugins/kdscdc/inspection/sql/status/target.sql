{# One target's backlog, last success, writes and cost of the last day, time stale, and its set-aside scopes. #}
select
    backlog.sets,
    backlog.keys + deferred.keys,
    coalesce(extract(epoch from now() - least(backlog.oldest, deferred.oldest)), 0)::float8,
    (select max(finished_at) from cdc.curations where target = %(target)s and error is null),
    recent.keys_in,
    recent.written,
    recent.seconds,
    (select extract(epoch from now() - least(stale_since, edited_at))::float8 from cdc.targets where name = %(target)s),
    (select count(*) from cdc.set_aside where target = %(target)s)
from (
    select count(*) as sets, coalesce(sum(s.key_count), 0)::bigint as keys, min(least(s.created_at, b.landed_at)) as oldest
    from cdc.pending_sets as p
    join cdc.changed_key_sets as s on s.id = p.set_id
    -- A change is as old as its message, unless a replay made the set long after that was staged.
    cross join lateral (
        select min(landed_at) as landed_at from cdc.batches where id = any(s.batch_ids) and staged_at >= s.created_at
    ) as b
    where p.target = %(target)s
) as backlog
cross join (
    select coalesce(sum(key_count), 0)::bigint as keys, min(deferred_at) as oldest
    from cdc.deferred_scopes
    where target = %(target)s
) as deferred
cross join (
    select
        coalesce(sum(keys_in), 0)::bigint as keys_in,
        coalesce(sum(inserted + updated + deleted), 0)::bigint as written,
        percentile_disc(0.5) within group (order by seconds) filter (where keys_in > 0) as seconds
    from cdc.curations
    where target = %(target)s and finished_at > now() - interval '1 day'
) as recent
