insert into cdc.source_looks (pipeline, source_database)
values (%(pipeline)s, %(source_database)s)
on conflict (pipeline, source_database) do update set looked_at = excluded.looked_at
