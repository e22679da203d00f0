{#
    Keeps what the source has just said of the slot. The warehouse hears of each position before the slot does, so a
    slot that is further on has skipped, and so has one that comes back. One that is behind only sends changes again.
#}
insert into cdc.slots as s
    (pipeline, name, database, server, condition, landed_lsn, held_bytes, limit_bytes, skipped_at)
values (
    %(pipeline)s, %(name)s, %(database)s, %(server)s, %(condition)s, %(position)s, %(held_bytes)s, %(limit_bytes)s,
    case when %(condition)s <> 'usable' then %(read_at)s end
)
on conflict (pipeline) do update set
    name = excluded.name, database = excluded.database, server = excluded.server, condition = excluded.condition,
    held_bytes = excluded.held_bytes, limit_bytes = excluded.limit_bytes, seen_at = now(),
    landed_lsn = case
        when %(is_temporary)s then null
        when (s.name, s.server) <> (excluded.name, excluded.server)
            or (s.condition <> 'usable' and excluded.condition = 'usable')
            then excluded.landed_lsn
        else greatest(s.landed_lsn, excluded.landed_lsn)
    end,
    skipped_at = case
        when excluded.landed_lsn > s.landed_lsn
            or (s.condition, s.database, s.server) <> (excluded.condition, excluded.database, excluded.server)
            then %(read_at)s
        else s.skipped_at
    end
