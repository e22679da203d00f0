{# Adds the rows that the target does not have, and never changes one. Any other unique index must fail it. #}
_deleted as (select where false),

_updated as (select where false),

_inserted as (
    insert into {{ table }} (source_database, {{ columns | names }})
    select {{ source_database }}, {{ columns | names }} from _fresh
    on conflict ({{ unique | names }}, source_database) do nothing
    returning 1
)
