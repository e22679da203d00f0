{# A shadow's table, partitions and indexes, each with the name that it is to have. #}
select relname, new_name
from pg_class, concat(%(target)s::text, substr(relname, length(%(shadow)s) + 1)) as new_name
where relnamespace = 'curated'::regnamespace and starts_with(relname, %(shadow)s)
    and (relkind in ('r', 'p') or not exists (
        select from pg_class where relnamespace = 'curated'::regnamespace and relname = new_name
    ))
