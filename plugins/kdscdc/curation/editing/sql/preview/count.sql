{# The rows that would be added, changed, removed and kept. Rows of one key, as a bag may have, are paired in turn. #}
{% macro rows_of(table, chosen) -%}
select key, content, row_number() over (partition by key) as copy from (
    select row(source_database{{ ', ' ~ key | names_as_text if key }})::text as key,
        row({{ columns | names_as_text }})::text as content
    from {{ table }} where {{ chosen }}
) as chosen
{%- endmacro %}
select
    count(*) filter (where o.key is null),
    count(*) filter (where o.content <> n.content),
    count(*) filter (where n.key is null),
    count(*) filter (where o.content = n.content)
from ({{ rows_of(old, old_rows) }}) as o
full join ({{ rows_of(new, new_rows) }}) as n on (n.key, n.copy) = (o.key, o.copy)
