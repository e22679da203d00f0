{# A look keeps the facts of every declared table. So one that has none was declared later. #}
select d.table_name, l.source_database, l.looked_at
from cdc.source_looks as l, unnest(%(tables)s::text[]) as d (table_name)
where
    l.pipeline = %(pipeline)s
    and l.source_database = any(%(loaded)s::text[])
    and (%(with_absent)s or d.table_name <> all(l.absent_tables))
    and not exists (select from cdc.watched_tables as w where w.pipeline = l.pipeline and w.table_name = d.table_name)
order by 1, 2
