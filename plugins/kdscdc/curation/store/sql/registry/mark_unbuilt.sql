{# The rebuild covers every source database that is known by now. #}
update cdc.targets set
    stale_since = case when known.names is not null then now() end,
    on_trial = known.names is not null,
    started_in = case when started_in is not null then coalesce(known.names, '{}') end
from (select array_agg(source_database::text) as names from cdc.sources where pipeline = %(pipeline)s) as known
where name = %(name)s
returning on_trial
