{# A pipeline's connection leads to one source database. Of several, only a look tells which can be read. #}
with logs as (
    select distinct coalesce(common_database, source_database) as source_database
    from cdc.sources
    where pipeline = %(pipeline)s
)

insert into cdc.unread_tables (pipeline, table_name, source_database)
select %(pipeline)s, %(table)s, source_database
from logs
where
    source_database in (select l.source_database from cdc.source_looks as l where l.pipeline = %(pipeline)s)
    or (%(has_connection)s and (select count(*) from logs) = 1)
on conflict do nothing
