insert into cdc.tallies (pipeline, table_name, source_database, commit_time, lsn, repeat, step, transaction_id, content)
select %(pipeline)s, %(table)s, %(source_database)s, *
from {{ given('c', types) }} as c
